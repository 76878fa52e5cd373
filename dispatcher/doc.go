// Package dispatcher decides which record goes to the app next and what the answer means: lanes,
// limits, retries and the app's health. It imports no Kafka client and opens no socket.
//
// Scheduler is the whole policy, as a state machine that takes events and the time. Dispatcher runs
// one against the clock, a Transport and a Diverter.
package dispatcher
