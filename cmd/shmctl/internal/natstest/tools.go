package natstest

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// serverProgram returns the path of nats-server, which it builds into Go's cache
// if it is not there yet.
var serverProgram = sync.OnceValue(func() string { return goTool("-n", "nats-server") })

// Credentials are a new operator, an account that it has signed, and a user of
// that account. The keys are public NKeys.
type Credentials struct {
	OperatorKey string
	AccountKey  string
	AccountJWT  string
	UserKey     string
	UserSeed    string // the content of an NKey file
	UserCreds   string // the content of a credentials file
}

// NewCredentials makes credentials that no server knows yet.
func NewCredentials() Credentials {
	var c Credentials
	testkit.Check(json.Unmarshal([]byte(goTool("credentials")), &c))
	return c
}

// goTool runs "go tool" in the tools module, and returns its output.
func goTool(args ...string) string {
	const natstest = "github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	dir := runGo("", "list", "-f", "{{.Dir}}/tools", natstest)
	return runGo(dir, append([]string{"tool"}, args...)...)
}

func runGo(dir string, args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	cmd.Stderr = os.Stderr
	return strings.TrimSpace(string(testkit.Must(cmd.Output())))
}
