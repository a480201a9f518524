package mysql_test

import (
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mysql"
)

func TestATableThatIsNotInnoDBIsRefused(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		url := server(t)
		db, b := newBackend(t, url)
		_, fromElsewhere := open(t, server(t), mysql.Config{Schema: parse(t, url).Path[1:]})
		for _, table := range []string{"outfuse_messages", "outfuse_shelf", "outfuse_records", "outfuse_inbox"} {
			suite.Exec(t, db, "ALTER TABLE "+table+" ENGINE = MyISAM")
			advice := "ALTER TABLE " + table + " ENGINE = InnoDB"
			suite.WantUnusable(t, b.Store.Check(t.Context()), advice)
			suite.WantUnusable(t, fromElsewhere.Migrate(t.Context()), advice)
			suite.Exec(t, db, advice)
			suite.Check(t, b.Store.Check(t.Context()))
		}
	})
}

func TestAClusterWithSeveralWritersIsRefused(t *testing.T) {
	url := servers.PrivateMySQL(t, "--plugin-load-add=group_replication.so", "--group-replication-start-on-boot=OFF").URL
	root, _ := open(t, url, mysql.Config{})
	suite.Exec(t, root, "CREATE DATABASE shop")
	suite.Exec(t, root, "SET GLOBAL auto_increment_increment = 7") // as a group with several writers does
	_, b := newBackend(t, url+"shop")
	suite.Check(t, b.Store.Check(t.Context()))
	suite.Exec(t, root, "SET GLOBAL group_replication_single_primary_mode = OFF")
	suite.WantUnusable(t, b.Store.Check(t.Context()), "several writers")
}

// The store has no check for this, because InnoDB rules it out.
func TestTheAutoIncrementNeverFallsBehind(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		for name, spoil := range map[string]string{
			"set back":           "ALTER TABLE outfuse_messages AUTO_INCREMENT = 1",
			"set back by a copy": "ALTER TABLE outfuse_messages AUTO_INCREMENT = 1, ALGORITHM = COPY",
			"renumbered":         "UPDATE outfuse_messages SET position = 5000",
			"only data restored": `CREATE TABLE dump SELECT * FROM outfuse_messages; TRUNCATE outfuse_messages;
				INSERT INTO outfuse_messages SELECT * FROM dump`,
		} {
			t.Run(name, func(t *testing.T) {
				db, b := newBackend(t, server(t)+"?multiStatements=true")
				suite.Exec(t, db, "ALTER TABLE outfuse_messages AUTO_INCREMENT = 1000;"+insert+"'1');"+spoil)
				suite.Exec(t, db, insert+"'2')")
				suite.WantBodies(t, b.Store, "orders", "1", "2")
			})
		}
	})
}
