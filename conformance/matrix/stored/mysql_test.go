package stored_test

import (
	"net"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mysql"
)

func openMySQL(t *testing.T) site {
	return mysqlSite(t, servers.MySQL(t), "mysqldump", "--set-gtid-purged=OFF")
}

func openMariaDB(t *testing.T) site { return mysqlSite(t, servers.MariaDB(t), "mariadb-dump") }

func mysqlSite(t *testing.T, url, dumper string, options ...string) site {
	cfg, err := driver.ParseDSN(servers.MySQLDSN(url))
	suite.Check(t, err)
	db := connect(t, "mysql", cfg.FormatDSN())
	store, err := mysql.New(db, mysql.Config{})
	suite.Check(t, err)

	s := sqlSite(t, db, store)
	s.dump = func() []byte {
		host, port, err := net.SplitHostPort(cfg.Addr)
		suite.Check(t, err)
		return output(t, dumper, append([]string{
			"--no-defaults", "--protocol=tcp", "--host=" + host, "--port=" + port, "--user=" + cfg.User, "--password=" + cfg.Passwd,
			"--hex-blob", "--skip-comments", "--skip-extended-insert", cfg.DBName,
		}, options...)...)
	}
	s.restore = func(dump []byte) {
		cfg.MultiStatements = true
		suite.Exec(t, connect(t, "mysql", cfg.FormatDSN()), string(dump))
	}
	return s
}
