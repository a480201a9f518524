package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"io/fs"
	"os"
)

// creator is a connector that creates the database's file itself. SQLite would let every user of
// the host read it, and gives its write-ahead log the same permissions as the file.
type creator struct {
	driver    driver.Driver
	path, dsn string
}

func (c creator) Driver() driver.Driver { return c.driver }

func (c creator) Connect(context.Context) (driver.Conn, error) {
	if _, err := os.Lstat(c.path); errors.Is(err, fs.ErrNotExist) {
		// If this fails, another connection was quicker, or SQLite is about to say what is wrong.
		_ = createPrivate(c.path)
	}
	return c.driver.Open(c.dsn)
}

// createPrivate makes an empty file for its owner and group alone. It does so under another name,
// because closing a file drops every lock that this process's connections hold on it.
func createPrivate(path string) error {
	draft := path + "-new-" + rand.Text()
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o660)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Link(draft, path), os.Remove(draft))
}
