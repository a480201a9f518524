package stores

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/jsonl"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mongodb"
)

type mongoStore struct {
	*mongodb.Store
	client *mongo.Client
	name   string
}

func openMongoDB(_ context.Context, opts Options) (Store, error) {
	u, err := connstring.ParseAndValidate(opts.URL)
	switch {
	case err != nil && strings.HasPrefix(opts.URL, "mongodb+srv"):
		return nil, fmt.Errorf("%w; or its host has no SRV record", errMalformed)
	case err != nil:
		return nil, errMalformed
	case u.Database == "":
		return nil, errors.New("--store: the URL must name a database, as in mongodb://localhost/shop")
	case opts.Schema != "":
		return nil, errors.New("--schema does not apply to MongoDB: name the database in the URL")
	}
	settings := options.Client().SetAppName("outfuse").SetServerSelectionTimeout(connectTimeout).ApplyURI(opts.URL)
	if settings.Direct != nil && *settings.Direct {
		followAddress(opts.URL, settings)
	}
	client, err := mongo.Connect(settings)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	s := &mongoStore{client: client, name: "mongodb://" + strings.Join(u.Hosts, ",") + "/" + u.Database}
	if s.Store, err = mongodb.New(client.Database(u.Database), mongodb.Config{CollectionPrefix: opts.TablePrefix}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *mongoStore) Commit(ctx context.Context, messages []outbox.Message) error {
	session, err := s.client.StartSession()
	if err != nil {
		return err
	}
	defer session.EndSession(ctx)
	var added bool
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		_, err := s.Add(ctx, session, messages...)
		added = err == nil
		return nil, err
	}, options.Transaction().SetWriteConcern(writeconcern.Majority()).SetReadPreference(readpref.Primary()))
	if err != nil && added {
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	}
	return err
}

func (*mongoStore) Limits() jsonl.Limits { return jsonl.Limits{BodyBytes: mongodb.MaxBodyBytes} }

func (s *mongoStore) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return s.client.Disconnect(ctx)
}

func (s *mongoStore) String() string { return s.name }
