// Package dispatcher decides which record goes to the app next and what the answer means. It imports no Kafka client
// and opens no socket.
//
// Scheduler joins four state machines: lanes says whose turn it is, destination how much may go where, blame what a
// failure costs a record, and holds which keys wait behind a dead letter. Dispatcher runs a Scheduler against the
// clock, a Transport and a Diverter.
package dispatcher
