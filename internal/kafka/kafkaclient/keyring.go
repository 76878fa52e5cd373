package kafkaclient

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// watchInterval is how often credentials are looked at. Files are polled, because Kubernetes replaces
// them by swapping a link further up the path.
const watchInterval = 500 * time.Millisecond

// keyring holds the credentials in use, follows their sources, and hands changes to live clients.
type keyring struct {
	user    kafka.ConfigMap
	files   certificateFiles
	sasl    *config.SASL // nil unless the mechanism takes a password
	tokens  tokenSource  // nil unless the mechanism takes tokens
	journal *journal
	// loaded is the files' contents from which certificates was made. Only watch changes it.
	loaded certificates

	// mu is held while a client is called, so that none is called after it was forgotten.
	mu           sync.Mutex
	certificates certificates
	stale        chan struct{} // closed and replaced when certificates changes
	login        login
	token        kafka.OAuthBearerToken
	clients      map[signer]struct{}
}

type login struct{ username, password string }

// signer is a client whose SASL credentials can be changed while it runs.
type signer interface {
	SetSaslCredentials(username, password string) error
	SetOAuthBearerToken(kafka.OAuthBearerToken) error
}

func newKeyring(cfg config.Kafka, user kafka.ConfigMap, journal *journal) (k *keyring, err error) {
	k = &keyring{
		user: user, files: findCertificateFiles(cfg, user), journal: journal,
		stale: make(chan struct{}), clients: map[signer]struct{}{},
	}
	if k.tokens, err = newTokenSource(cfg); err != nil {
		return nil, err
	}
	if k.tokens == nil {
		k.sasl = cfg.SASL
	}
	if k.login, err = k.readLogin(); err != nil {
		return nil, err
	}
	if k.loaded, err = k.files.read(); err != nil {
		return nil, err
	}
	k.certificates, err = k.files.load(k.loaded, user)
	return k, err
}

// apply puts the current credentials into a new client's properties.
func (k *keyring) apply(properties kafka.ConfigMap) (stale <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.certificates.apply(properties)
	if k.sasl != nil {
		properties["sasl.username"], properties["sasl.password"] = k.login.username, k.login.password
	}
	return k.stale
}

// enrol keeps a client's SASL credentials current until forget is called.
func (k *keyring) enrol(client signer) (forget func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.clients[client] = struct{}{}
	k.signIn(client)
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.clients, client)
	}
}

// change alters the SASL credentials, and hands them to every client.
func (k *keyring) change(alter func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	alter()
	for client := range k.clients {
		k.signIn(client)
	}
}

func (k *keyring) signIn(client signer) {
	var err error
	switch {
	case k.sasl != nil:
		err = client.SetSaslCredentials(k.login.username, k.login.password)
	case k.token.TokenValue != "":
		err = client.SetOAuthBearerToken(k.token)
	}
	if err != nil {
		k.journal.failed(cause{"the Kafka client refused the credentials", "check kafka.sasl"}, err.Error())
	}
}

func (k *keyring) readLogin() (login, error) {
	if k.sasl == nil {
		return login{}, nil
	}
	username, usernameErr := k.sasl.Username.Require("kafka.sasl.username")
	password, passwordErr := k.sasl.Password.Require("kafka.sasl.password")
	return login{username, password}, errors.Join(usernameErr, passwordErr)
}

// watch follows the files of certificates and passwords until ctx ends. It takes a change only once
// two looks in a row agree, since a file may be half written.
func (k *keyring) watch(ctx context.Context) {
	if len(k.files.paths) == 0 && k.sasl == nil {
		return
	}
	var seenCertificates certificates
	var seenLogin login
	for sleep.For(ctx, watchInterval) {
		certificates, err := k.files.read()
		if err == nil && maps.Equal(certificates, seenCertificates) {
			err = k.rotateCertificates(certificates)
		}
		login, loginErr := k.readLogin()
		if loginErr == nil && login == seenLogin && login != k.login {
			k.change(func() { k.login = login })
			k.journal.log.Info("using a new Kafka password")
		}
		seenCertificates, seenLogin = certificates, login
		if err = errors.Join(err, loginErr); err != nil {
			k.journal.warn("rotation", "keeping the old Kafka credentials until the new ones are usable", "error", err)
		}
	}
}

func (k *keyring) rotateCertificates(read certificates) error {
	if maps.Equal(read, k.loaded) {
		return nil
	}
	next, err := k.files.load(read, k.user)
	if err != nil {
		return err
	}
	k.loaded = read
	k.journal.log.Info("using new TLS certificates for Kafka")
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.stale)
	k.certificates, k.stale = next, make(chan struct{})
	return nil
}
