package stored_test

import (
	"flag"
	"log"
	"os"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

const freezeFlag = "freeze"

func TestMain(m *testing.M) {
	flag.String(freezeFlag, "", "have TestFreeze add the fixtures of this `version`, such as v2")
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		log.Fatal(err)
	}
	servers.Main(m)
}
