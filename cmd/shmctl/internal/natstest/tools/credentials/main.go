// Command credentials makes a throwaway NATS operator, account and user, and
// prints them as JSON for natstest.NewCredentials.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

func main() {
	operator := must(nkeys.CreateOperator())
	account := must(nkeys.CreateAccount())
	user := must(nkeys.CreateUser())

	accountKey := must(account.PublicKey())
	userKey := must(user.PublicKey())
	userSeed := must(user.Seed())
	userJWT := must(jwt.NewUserClaims(userKey).Encode(account))

	must(os.Stdout.Write(must(json.Marshal(map[string]string{
		"OperatorKey": must(operator.PublicKey()),
		"AccountKey":  accountKey,
		"AccountJWT":  must(jwt.NewAccountClaims(accountKey).Encode(operator)),
		"UserKey":     userKey,
		"UserSeed":    string(userSeed),
		"UserCreds":   string(must(jwt.FormatUserConfig(userJWT, userSeed))),
	}))))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
