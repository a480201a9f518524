package stores

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/jsonl"
	"github.com/outfuse/outfuse/stores/mysql"
)

func openMySQL(_ context.Context, opts Options) (Store, error) {
	u, err := url.Parse(opts.URL)
	if err != nil {
		return nil, errMalformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformed
	}
	if err := checkMySQLParameters(query); err != nil {
		return nil, err
	}
	// The driver doesn't unescape its lists.
	config, err := driver.ParseDSN("tcp(" + u.Host + ")/?" + strings.ReplaceAll(query.Encode(), "%2C", ","))
	if err != nil {
		return nil, errMalformed
	}
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	config.Logger = &driver.NopLogger{} // it would print beside the errors that it returns
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, errMalformed
	}

	db := newPool(connector)
	store, err := mysql.New(db, mysql.Config{Schema: opts.Schema, TablePrefix: opts.TablePrefix})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &sqlStore{
		sqlBackend: store, db: db, name: "mysql://" + config.Addr + "/" + config.DBName,
		limits: jsonl.Limits{BodyBytes: mysql.MaxBodyBytes},
	}, nil
}

// checkMySQLParameters is needed because the driver panics on "strict", and pastes a parameter that
// it doesn't know into a SET statement, which the server repeats in its error.
func checkMySQLParameters(query url.Values) error {
	for name := range query {
		switch {
		case regexp.MustCompile(`(?i)^(pass|pwd)`).MatchString(name):
			return errors.New("--store: a mysql:// URL takes its password before the host, as in mysql://user:password@host/database")
		case name == "strict" || !regexp.MustCompile(`^\w+$`).MatchString(name):
			return errors.New("--store: a mysql:// URL takes only server variables and go-sql-driver's parameters, such as tls=true")
		}
	}
	return nil
}
