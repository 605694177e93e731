package bridge

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.OK(t, os.WriteFile(path, content, 0o600))
	return path
}

func withTLS(t *testing.T, first bool) (*server.Options, Server) {
	key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	trusted := x509.NewCertPool()
	trusted.AddCert(testkit.Must(x509.ParseCertificate(der)))
	certFile := file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	keyFile := file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(key))}))
	return &server.Options{TLSHandshakeFirst: first, TLSTimeout: testkit.Patience.Seconds(), TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}}, Server{Cert: certFile, Key: keyFile, CA: certFile, TLSFirst: first}
}

func withCreds(t *testing.T) (*server.Options, Server) {
	operator, account, user := testkit.Must(nkeys.CreateOperator()), testkit.Must(nkeys.CreateAccount()), testkit.Must(nkeys.CreateUser())
	id := func(pair nkeys.KeyPair) string { return testkit.Must(pair.PublicKey()) }
	accounts := &server.MemAccResolver{}
	testkit.OK(t, accounts.Store(id(account), testkit.Must(jwt.NewAccountClaims(id(account)).Encode(operator))))
	creds := testkit.Must(jwt.FormatUserConfig(testkit.Must(jwt.NewUserClaims(id(user)).Encode(account)), testkit.Must(user.Seed())))
	return &server.Options{TrustedKeys: []string{id(operator)}, AccountResolver: accounts}, Server{Creds: file(t, creds)}
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*testing.T) (*server.Options, Server){
		"password": func(*testing.T) (*server.Options, Server) {
			return &server.Options{Username: "ann", Password: "secret"}, Server{User: "ann", Password: "secret"}
		},
		"token": func(*testing.T) (*server.Options, Server) {
			return &server.Options{Authorization: "secret"}, Server{Token: "secret"}
		},
		"nkey": func(t *testing.T) (*server.Options, Server) {
			user := testkit.Must(nkeys.CreateUser())
			return &server.Options{Nkeys: []*server.NkeyUser{{Nkey: testkit.Must(user.PublicKey())}}}, Server{NKey: file(t, testkit.Must(user.Seed()))}
		},
		"creds":     withCreds,
		"tls":       func(t *testing.T) (*server.Options, Server) { return withTLS(t, false) },
		"tls first": func(t *testing.T) (*server.Options, Server) { return withTLS(t, true) },
	} {
		t.Run(name, func(t *testing.T) {
			options, login := setUp(t)
			_, near, far := twoMachines(t, options)
			_, err := Open(t.Context(), near.configure(Config{Out: everything, Server: Server{TLSFirst: login.TLSFirst}}))
			testkit.Mentions(t, err, "connecting to NATS")
			far.bridge(Config{In: everything, Server: login})
			near.bridge(Config{Out: everything, Server: login})
			l := far.listen("k", ipc.FIFO(1))
			near.put(near.publisher("k"), []byte(name))
			l.expectText("k", name)
		})
	}
}

func TestBadURLIsNotQuoted(t *testing.T) {
	for _, url := range []string{"nats://ann:sec ret@host", "nats://ann:secret%@host", "nats://secret/x@host", "a,nats://secret#@host", ""} {
		if err := (Server{URL: url}).check(); err == nil || strings.Contains(err.Error(), "sec") {
			t.Errorf("%q gives %v", url, err)
		}
	}
}
