package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
)

func TestMisuseGetsOneLineAndTouchesNothing(t *testing.T) {
	s := newShell(t)
	for line, want := range map[string]string{
		"statsu":                               `did you mean "status"`,
		"dead burn":                            `unknown command "burn"`,
		"help burn":                            `unknown command "burn"`,
		"completion cmd":                       `unknown command "cmd"`,
		"status --jsno":                        "unknown flag: --jsno",
		"status orders":                        `unexpected argument "orders"`,
		"status --json=maybe":                  "must be true or false",
		"status --log-level loud":              `--log-level is "loud"`,
		"status --config absent.yaml":          "--config: open absent.yaml",
		"demo --store sqlite:a.db":             "demo takes no --store",
		"relay":                                "relay needs --to",
		"relay --to ftp://a.invalid":           "--to: must be",
		"relay --to http://":                   "--to: the URL must",
		"relay --to amqp://a.invalid?exchang=": `unknown parameter "exchang"`,
		"relay --interval -1s":                 `--interval is "-1s", but must be at least 1ms`,
		"relay --interval 0":                   "--interval",
		"relay --timeout 5":                    "with its unit",
		"relay --retain -1h":                   "--retain",
		"relay --max-memory 256":               "at least 64MiB",
		"relay --cooldown 0":                   "--cooldown",
		"relay --rate NaN":                     "--rate",
		"hold a --dependency --subscription":   "both",
		"migrate --store outfuse.db":           "--store must be",
		"migrate --store ''":                   "--store must be",
		"migrate --store sqlite:":              "a file's path",
		"migrate --store sqlite::memory:":      "a file's path",
		"migrate --store sqlite://a/b.db":      "a file's path",
		"migrate --store postgres:shop":        "must start with postgres://",
		"migrate --store dynamodb://a":         "a table's name",
		"status --breakers redis:":             "--breakers must be",
		"migrate --schema a":                   "--schema does not apply",
		"migrate --table-prefix a;b":           `--table-prefix is "a;b"`,
		"send a b":                             `unexpected argument "b"`,
		"hold":                                 "hold needs the NAME",
		"hold ''":                              "NAME must be",
		"skip --subscription a --key b --id c": "neither --topic nor --key",
		"skip --topic a":                       "skip needs",
		"purge --yes":                          "purge needs --topic",
		"purge --topic a":                      "give --yes",
		"dead drop --all":                      "give --yes",
		"dead drop --yes":                      "say which messages",
		"dead drop --yes --all --topic ''":     `--topic is ""`,
		"dead drop --yes ''":                   "an ID must be",
		"dead replay --state dispatched":       "say which messages",
		"dead list --reason refuzed":           "--reason must be",
		"status --store postgres://db.invalid?pool_health_check_period=0s": "must be positive",
		"dead list --state gone":      `--state is "gone"`,
		"dead list --since yesterday": `--since is "yesterday"`,
	} {
		s.fails(line, cli.ExitMisuse, want)
	}
	s.wantNoFiles()
}

func TestMistakesInConsumeAreNamedWithoutSecrets(t *testing.T) {
	s := newShell(t)
	s.fails("consume --from amqp://mq.invalid", cli.ExitMisuse, "consume needs --from, --subscription and --to")
	s.env["OUTFUSE_FROM"], s.env["OUTFUSE_SUBSCRIPTION"], s.env["OUTFUSE_TO"] = "amqp://mq.invalid", "a", "http://web.invalid/hunter2"
	for flags, want := range map[string]string{
		"--from https://u:hunter2@web.invalid":                 "--from: must be amqp(s)://",
		"--from sns://":                                        "--from: must be amqp(s)://",
		"--from amqp://u:hunter2@mq.invalid:port":              "--from",
		"--from amqp://u:hunter2@mq.invalid?queue=b":           `unknown parameter "queue"`,
		"--from kafka://mq.invalid:9092?topic=":                `empty or unknown parameter "topic"`,
		"--from kafka://mq.invalid:9092?topic=a&topic=b":       "repeats",
		"--from nats://hunter2@mq.invalid?subject=a..b":        "empty token",
		"--from nats://mq.invalid?stream=s --subscription a.b": "names",
		"--to amqp://u:hunter2@mq.invalid":                     "--to: must be http(s)://",
		"--secret hunter2":                                     "--secret",
		"--probe web.invalid/hunter2":                          "--probe: must be",
		"--probe http://u:hunter2@web.invalid:port":            "--probe: must be",
		"--probe-every 30s":                                    "--probe-every needs --probe",
		"--ca-file ca.pem":                                     "need a URL with TLS",
		"--ca-file ca.pem --probe https://web.invalid":         "--ca-file: open ca.pem",
		"--threshold 0":                                        "--threshold",
		"--threshold 2000000":                                  "Threshold",
		"--break 30":                                           "with its unit",
	} {
		if r := s.fails("consume "+flags, cli.ExitMisuse, want); strings.Contains(r.stderr, "hunter2") {
			t.Errorf("%s: %s", flags, r.stderr)
		}
	}
	s.wantNoFiles()
}

func TestNoPartOfAStoresURLIsSilentlyDropped(t *testing.T) {
	s := newShell(t)
	for url, want := range map[string]string{
		"mysql://db.invalid/d?tls=true;a=1":           "with &",
		"sqlserver://db.invalid?database=d;a=1":       "with &",
		"sqlserver://db.invalid;database=d":           "with &",
		"mysql://db.invalid/d?ssl-mode=REQUIRED":      "tls=true",
		"mysql://db.invalid/d?strict=true":            "tls=true",
		"mongodb://db.invalid/d?tlsCAFile=absent.pem": "CA file",
	} {
		s.fails("migrate --print --store "+url, cli.ExitMisuse, want)
	}
}

func TestOnlyCommandsThatWriteCreateADatabase(t *testing.T) {
	s := newShell(t)
	for _, line := range []string{
		"status", "trip a", "hold a", "reset a", "skip --topic a --key b", "purge --topic a --yes",
		"dead list", "dead show a", "dead replay --all", "dead drop --all --yes", "reserve --topic a --subscription b", "release --topic a",
	} {
		s.fails(line, cli.ExitFailure, "sqlite:outfuse.db: there is no such file")
	}
	s.says("migrate --print", `CREATE TABLE "outfuse_messages"`)
	s.says("migrate --print --store postgres://db.invalid --schema box --table-prefix my_", `CREATE TABLE "box"."my_messages"`)
	s.fails("send absent.jsonl", cli.ExitFailure, "absent.jsonl")
	s.fails("migrate --store sqlite:absent/a.db", cli.ExitFailure, "there is no directory absent")
	s.stdin = strings.NewReader("{")
	s.fails("send", cli.ExitFailure, "standard input: line 1")
	s.wantNoFiles()

	s.write("empty.db", "")
	s.fails("status --store sqlite:empty.db", cli.ExitFailure, "the tables are missing")
	if content, err := os.ReadFile("empty.db"); err != nil || len(content) > 0 {
		t.Errorf("status wrote %d bytes (%v)", len(content), err)
	}
	s.says("migrate", "up to date")
	s.says("status")
}

func TestSecretsStayOutOfErrorsAndHelp(t *testing.T) {
	s := newShell(t)
	for _, line := range []string{
		"migrate --print --store postgres://u:hunter2@db.invalid:port/d",
		"migrate --print --store postgres://u:hunter2%zz@db.invalid/d",
		"migrate --print --store postgres://u:12/hunter2@db.invalid/d",
		"migrate --print --store postgres://u:a@hunter2@db.invalid/d",
		"migrate --print --store postgres://db.invalid/d?password=hunter2&sslmode=x",
		"migrate --print --store postgres://db.invalid/d?password=a&hunter2",
		"migrate --print --store oracle://u:hunter2@db.invalid/d",
		"migrate --print --store mysql://u:hunter2@db.invalid:port/d",
		"migrate --print --store mysql://db.invalid/d?password=hunter2",
		"migrate --print --store mysql://db.invalid/d?Pwd=hunter2",
		"migrate --print --store sqlserver://db.invalid;pwd=hunter2",
		"status pwd=hunter2",
		"migrate --print --store mysql://u:hunter2@db.invalid/d?timeout=x",
		"migrate --print --store sqlserver://u:hunter2%zz@db.invalid",
		"migrate --print --store sqlserver://u:hunter2@db.invalid?encrypt=x",
		"migrate --print --store mongodb://u:hunter2%zz@db.invalid/d",
		"migrate --print --store mongodb://u:hunter2@db.invalid",
		"migrate --print --store dynamodb://key:hunter2@table",
		"status --breakers redis://u:hunter2@cache.invalid:port",
		"status --breakers redis://u:hunter2@cache.invalid?colour=red",
		"status --breakers memcached://u:hunter2@cache.invalid",
		"relay --to amqp://u:hunter2@mq.invalid:port/",
		"relay --to amqp://u:12?hunter2@mq.invalid/",
		"relay --to http://u:hunter2@web.invalid:port/",
		"relay --to http://web.invalid/ --secret hunter2",
		"relay -secret=hunter2",
		"relay https://web.invalid/hooks/hunter2",
		"relay whsec_hunter2",
		"relay --interval amqp://u:hunter2@mq.invalid",
		"postgres://u:hunter2@db.invalid",
		"status password=hunter2",
	} {
		if r := s.fails(line, cli.ExitMisuse, "outfuse: "); strings.Contains(r.stderr, "hunter2") {
			t.Errorf("%s: %s", line, r.stderr)
		}
	}
	s.env["OUTFUSE_SECRET"], s.env["OUTFUSE_STORE"] = "hunter2", "postgres://u:hunter2@db.invalid"
	if help := s.says("relay --to http://u:hunter2@web.invalid --help"); strings.Contains(help, "hunter2") {
		t.Error(help)
	}
}

func TestEachCommandHasAnExample(t *testing.T) {
	s := newShell(t)
	for _, command := range []string{
		"demo", "migrate", "send", "relay", "consume", "status", "trip", "hold", "reset", "skip", "purge", "reserve", "release",
		"dead", "dead list", "dead show", "dead replay", "dead drop", "version",
	} {
		_, examples, _ := strings.Cut(s.says(command+" --help"), "Examples:")
		if !strings.Contains(examples, "outfuse "+command) {
			t.Errorf("%s has no example", command)
		}
	}
}

func TestShellCompletion(t *testing.T) {
	s := newShell(t)
	s.says("completion bash", "__start_outfuse")
	s.says("__complete dead re", "replay")
	s.says("__complete dead list --state ''", "dispatched")
	s.says("__complete status --log-format ''", "json")
}
