package mysql_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mysql"
)

// The server judges a statement by its plan, which for a table of one row may use no key.
func TestEachDeleteWorksUnderSafeUpdates(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		for name, settings := range map[string]string{"prepared": "", "interpolated": "&interpolateParams=true"} {
			t.Run(name, func(t *testing.T) {
				db, store := open(t, server(t)+"?sql_safe_updates=1"+settings, mysql.Config{})
				suite.Check(t, store.Migrate(t.Context()))
				suite.Exec(t, db, "INSERT INTO outfuse_messages (topic, deliver_at) VALUES ('t', '2999-01-01')")
				suite.ComeBackFromTheShelf(t, store, "t")
				suite.Drain(t, store, new(memory.Broker))

				entry := outbox.InboxEntry{Subscription: "c", ID: "1", Expires: time.Now()}
				_, err := store.Once(t.Context(), entry, func(context.Context, *sql.Tx) error { return nil })
				suite.Check(t, err)
				expired, err := store.ExpireInbox(t.Context(), outbox.ExpireRequest{By: entry.Expires.Add(time.Hour), Limit: 9})
				if suite.Check(t, err); expired != 1 {
					t.Errorf("%d entries expired", expired)
				}
			})
		}
	})
}

func TestBytesThatAreNoTextComeBackFromTheShelf(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		for _, settings := range []string{"", "?interpolateParams=true", "?charset=latin1"} {
			db, b := newBackend(t, server(t)+settings)
			suite.Exec(t, db, `INSERT INTO outfuse_messages (topic, message_key, id, type, content_type, headers, body, deliver_at) VALUES
				(x'74e9', x'e9', x'ff00', x'c3', x'80', x'7b2261223a22c3a9227d', x'00ff', '9999-12-31 23:59:59.999999'),
				(x'74e9', NULL, 'bare', NULL, NULL, NULL, '', '2999-01-01')`)
			suite.ComeBackFromTheShelf(t, b.Store, "t\xe9")
		}
	})
}

func TestEmptyStringIsNullIsRefused(t *testing.T) {
	url := servers.MariaDB(t)
	_, store := open(t, url+"?sql_mode=%27STRICT_ALL_TABLES,EMPTY_STRING_IS_NULL%27", mysql.Config{})
	suite.WantUnusable(t, store.Migrate(t.Context()), "EMPTY_STRING_IS_NULL")
	newBackend(t, url)
	suite.WantUnusable(t, store.Check(t.Context()), "EMPTY_STRING_IS_NULL")
}

func TestAPacketThatIsTooLargeNamesTheRemedy(t *testing.T) {
	for name, private := range map[string]func(testing.TB, ...string) *servers.Server{"MySQL": servers.PrivateMySQL, "MariaDB": servers.PrivateMariaDB} {
		t.Run(name, func(t *testing.T) {
			url := private(t, "--max-allowed-packet=16384").URL
			root, _ := open(t, url, mysql.Config{})
			suite.Exec(t, root, "CREATE DATABASE shop")
			for _, settings := range []string{"", "?maxAllowedPacket=0", "?maxAllowedPacket=0&interpolateParams=true", "?interpolateParams=true"} {
				_, b := newBackend(t, url+"shop"+settings)
				tx, err := b.Begin(t.Context())
				suite.Check(t, err)
				_, err = tx.Add(t.Context(), outbox.Message{Topic: "t", Body: make([]byte, 20_000)})
				suite.WantAdvice(t, err, "raise the server's max_allowed_packet")
				suite.WantAdvice(t, err, "maxAllowedPacket=0")
				_ = tx.Rollback(t.Context())
			}
		})
	}
}
