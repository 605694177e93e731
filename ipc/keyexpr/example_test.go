package keyexpr_test

import (
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

func ExampleValidate() {
	fmt.Println(keyexpr.Validate("robot/*/pose"))
	fmt.Println(keyexpr.Validate("robot/arm*"))
	fmt.Println(keyexpr.Validate("robot/**/*"))
	// Output:
	// <nil>
	// ipc: invalid key "robot/arm*": "*" and "**" must be whole chunks; write "$*" to match part of a chunk
	// ipc: invalid key "robot/**/*": it is not canonical; write "robot/*/**" or use keyexpr.Canonize
}

func ExampleValidateKey() {
	err := keyexpr.ValidateKey("robot/*/pose")
	fmt.Println(errors.Is(err, keyexpr.ErrInvalid))
	fmt.Println(err)
	// Output:
	// true
	// ipc: invalid key "robot/*/pose": it has a wildcard where one concrete key is needed; spell out every chunk
}

func ExampleIsConcrete() {
	fmt.Println(keyexpr.IsConcrete("robot/arm"))
	fmt.Println(keyexpr.IsConcrete("robot/arm$*"))
	fmt.Println(keyexpr.IsConcrete("robot/@arm$*"))
	// Output:
	// true
	// false
	// true
}

func ExampleCanonize() {
	fmt.Println(keyexpr.Canonize("robot/**/**/$*"))
	// Output: robot/*/** <nil>
}

func ExampleIntersects() {
	fmt.Println(keyexpr.Intersects("robot/**", "*/arm/pose"))
	fmt.Println(keyexpr.Intersects("robot/**", "robot/@admin"))
	// Output:
	// true
	// false
}

func ExampleIncludes() {
	fmt.Println(keyexpr.Includes("robot/**", "robot/*/pose"))
	fmt.Println(keyexpr.Includes("robot/**", "*/arm/pose"))
	// Output:
	// true
	// false
}

func ExampleMatcher() {
	m := keyexpr.Compile("robot/arm$*/**")
	for _, key := range []string{"robot/arm", "robot/arm2/pose", "robot/leg/pose"} {
		fmt.Println(key, m.Matches(key))
	}
	// Output:
	// robot/arm true
	// robot/arm2/pose true
	// robot/leg/pose false
}
