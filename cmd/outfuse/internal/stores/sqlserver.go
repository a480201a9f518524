package stores

import (
	"context"
	"errors"
	"net/url"

	driver "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/outfuse/outfuse/stores/mssql"
)

func openSQLServer(_ context.Context, opts Options) (Store, error) {
	u, urlErr := url.Parse(opts.URL)
	config, err := msdsn.Parse(opts.URL)
	if urlErr != nil || err != nil {
		return nil, errMalformed
	}
	db := newPool(driver.NewConnectorConfig(config))
	store, err := mssql.New(db, mssql.Config{Schema: opts.Schema, TablePrefix: opts.TablePrefix})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &sqlStore{sqlBackend: store, db: db, name: "sqlserver://" + u.Host + u.Path + "?database=" + config.Database}, nil
}
