package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Server says how to reach NATS, in the terms of the nats command.
type Server struct {
	URL                   string // or several, between commas
	User, Password, Token string // a User without a Password is a token
	Creds, NKey           string // files
	Cert, Key, CA         string // files
	TLSFirst              bool
	Timeout               time.Duration // for connecting, and for each answer
}

const defaultTimeout = 5 * time.Second

func (s Server) timeout() time.Duration { return cmp.Or(s.Timeout, defaultTimeout) }

// check returns what is wrong with the settings, in words that show no secret.
func (s Server) check() error {
	for address := range strings.SplitSeq(s.URL, ",") {
		address = strings.TrimSpace(address)
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		// The parser's error would quote the URL. An unescaped / ? or # in a password
		// makes part of it the host, which an error from dialling would quote.
		if u, err := url.Parse(address); err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return errors.New("the server's URL must be like nats://host:port, with any punctuation in a password as %XX")
		}
	}
	switch {
	case (s.Cert == "") != (s.Key == ""):
		return errors.New("a TLS certificate and its key must be given together")
	case s.Password != "" && s.User == "":
		return errors.New("a password needs a user")
	case s.Timeout < 0:
		return fmt.Errorf("the timeout is %v, and must not be negative", s.Timeout)
	}
	return nil
}

// connect dials the server with these settings, and the given options besides.
func (s Server) connect(options ...nats.Option) (*nats.Conn, error) {
	options = append(options, nats.Timeout(s.timeout()))
	if s.Password != "" {
		options = append(options, nats.UserInfo(s.User, s.Password))
	} else if token := cmp.Or(s.Token, s.User); token != "" {
		options = append(options, nats.Token(token))
	}
	if s.Creds != "" {
		options = append(options, nats.UserCredentials(s.Creds))
	}
	if s.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(s.NKey)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	if s.Cert != "" {
		options = append(options, nats.ClientCert(s.Cert, s.Key))
	}
	if s.CA != "" {
		options = append(options, nats.RootCAs(s.CA))
	}
	if s.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	return nats.Connect(s.URL, options...)
}
