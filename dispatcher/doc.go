// Package dispatcher decides which record goes to the app next and what the answer means. It imports no Kafka client
// and opens no socket.
//
// Scheduler joins three state machines: lanes says whose turn it is, destination how much may go where, and blame
// what a failure costs a record. Dispatcher runs a Scheduler against the clock, a Transport and a Diverter.
package dispatcher
