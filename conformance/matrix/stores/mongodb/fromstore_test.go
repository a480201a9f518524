package mongodb_test

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func TestConsumersReadStraightFromTheStore(t *testing.T) {
	suite.FromStore[*mongo.Session](t, migrated(t, servers.MongoDB(t)).backend())
}
