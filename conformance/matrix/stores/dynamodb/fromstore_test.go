package dynamodb_test

import (
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

func TestConsumersReadStraightFromTheStore(t *testing.T) {
	suite.FromStore[transaction](t, newTable(t).backend(2))
}
