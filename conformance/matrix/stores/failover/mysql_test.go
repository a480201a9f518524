package failover_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mysql"
)

func openMySQL(t *testing.T, url, prefix string) app {
	db, err := sql.Open("mysql", servers.MySQLDSN(url))
	suite.Check(t, err)
	store, err := mysql.New(db, mysql.Config{TablePrefix: prefix})
	suite.Check(t, err)
	return sqlApp(t, db, store)
}

func execMySQL(t *testing.T, url string, statements ...string) {
	db, err := sql.Open("mysql", servers.MySQLDSN(url))
	suite.Check(t, err)
	defer db.Close()
	for _, statement := range statements {
		suite.Exec(t, db, statement)
	}
}

// The two servers don't replicate, so the old primary hears of no later write.
func TestAppsLeaveAReadOnlyMySQL(t *testing.T) {
	for name, c := range map[string]struct {
		start     func(testing.TB, ...string) *servers.Server
		variables []string
	}{
		"MySQL":   {servers.PrivateMySQL, []string{"read_only", "super_read_only"}},
		"MariaDB": {servers.PrivateMariaDB, []string{"read_only"}},
	} {
		t.Run(name, func(t *testing.T) {
			oldPrimary, newPrimary := c.start(t).URL, c.start(t).URL
			asApp := func(url string) string { return strings.Replace(url, "root@", "app@", 1) + "shop" }
			for _, url := range []string{oldPrimary, newPrimary} {
				execMySQL(t, url, "CREATE DATABASE shop", "CREATE USER app", "GRANT ALL ON shop.* TO app")
			}
			for _, variable := range c.variables {
				t.Run(variable, func(t *testing.T) {
					execMySQL(t, oldPrimary, "SET GLOBAL read_only = OFF")
					for _, url := range []string{oldPrimary, newPrimary} {
						suite.Check(t, openMySQL(t, asApp(url), variable).store.Migrate(t.Context()))
					}
					address := servers.NewProxy(t, oldPrimary)
					f := startFleet(t, openMySQL, asApp(address.URL), asApp(newPrimary), variable)
					f.fillPools()
					execMySQL(t, oldPrimary, "SET GLOBAL "+variable+" = ON")
					address.MoveTo(newPrimary)
					f.wantOnNewPrimary(t, name)
				})
			}
		})
	}
}
