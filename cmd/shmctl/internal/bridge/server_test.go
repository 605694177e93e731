package bridge

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func writeTemp(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.OK(t, os.WriteFile(path, content, 0o600))
	return path
}

// withTLS returns a server that demands a client certificate, and the settings that
// reach it. One certificate serves as the authority, and for both sides.
func withTLS(t *testing.T, first bool) (natstest.Options, Server) {
	key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	certFile := writeTemp(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	keyFile := writeTemp(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(key))}))
	config := fmt.Sprintf("tls { cert_file: %[1]q, key_file: %[2]q, ca_file: %[1]q, verify: true, handshake_first: %[3]v, timeout: %[4]v }",
		certFile, keyFile, first, testkit.Timeout.Seconds())
	return natstest.Options{Config: config}, Server{Cert: certFile, Key: keyFile, CA: certFile, TLSFirst: first}
}

func withCreds(t *testing.T) (natstest.Options, Server) {
	c := natstest.NewCredentials()
	config := fmt.Sprintf("trusted: %q\nresolver: MEMORY\nresolver_preload: { %s: %q }", c.OperatorKey, c.AccountKey, c.AccountJWT)
	return natstest.Options{Config: config}, Server{Creds: writeTemp(t, []byte(c.UserCreds))}
}

func withNKey(t *testing.T) (natstest.Options, Server) {
	c := natstest.NewCredentials()
	users := fmt.Sprintf("users: [{nkey: %q}]", c.UserKey)
	return natstest.Options{Authorization: users}, Server{NKey: writeTemp(t, []byte(c.UserSeed))}
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*testing.T) (natstest.Options, Server){
		"password": func(*testing.T) (natstest.Options, Server) {
			return natstest.Options{Authorization: "user: ann, password: secret"}, Server{User: "ann", Password: "secret"}
		},
		"token": func(*testing.T) (natstest.Options, Server) {
			return natstest.Options{Authorization: "token: secret"}, Server{Token: "secret"}
		},
		"nkey":      withNKey,
		"creds":     withCreds,
		"tls":       func(t *testing.T) (natstest.Options, Server) { return withTLS(t, false) },
		"tls first": func(t *testing.T) (natstest.Options, Server) { return withTLS(t, true) },
	} {
		t.Run(name, func(t *testing.T) {
			options, login := setUp(t)
			_, near, far := twoMachines(t, options)
			_, err := Open(t.Context(), near.configure(Config{Out: everything, Server: Server{TLSFirst: login.TLSFirst}}))
			testkit.Mentions(t, err, "connecting to NATS")
			far.startBridge(Config{In: everything, Server: login})
			near.startBridge(Config{Out: everything, Server: login})
			l := far.listen("k", 1)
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
