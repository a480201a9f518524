package examples_test

import (
	"crypto/rand"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/matrix/servers/awsserver"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
)

func TestLambda(t *testing.T) {
	queues := awsserver.New(t, "sqs")
	client := dynamodb.NewFromConfig(servers.AWSConfig(queues.Endpoint))
	orders, table, queue := rand.Text(), rand.Text(), rand.Text()
	_, err := client.CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: &orders, BillingMode: types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: new("id"), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("id"), AttributeType: types.ScalarAttributeTypeS}},
	})
	suite.Check(t, err)
	function := build(t, "lambda", append(servers.AWSEnv(queues.Endpoint), "ORDERS_TABLE="+orders, "OUTBOX_TABLE="+table, "QUEUE="+queue)...)
	received := func() (bodies []string) {
		for _, d := range queues.Take(queue) {
			bodies = append(bodies, d.Body)
		}
		return bodies
	}

	// With no queue, the order stands and its message waits.
	function.run("A")
	store := dynamoStore(t, client, table)
	outboxtest.New(store, outboxtest.Config{}).RequireAdded(t, outbox.Message{Topic: "orders", Key: "A"})

	queues.Create(queue)
	operator, err := admin.New(store, admin.Config{})
	suite.Check(t, err)
	suite.Check(t, operator.Reset(t.Context(), breaker.Topic("orders"))) // rather than wait for its cooldown
	var sent []string
	suite.Eventually(t, "the schedule has sent it", func() bool {
		function.run()
		sent = received()
		return len(sent) > 0
	})
	wantAll(t, "on the schedule", sent, "order A")

	_, log := function.run("B", "A", "C")
	wantText(t, log, "order A was not placed")
	wantAll(t, "by the invocations", received(), "order B", "order C")
	saved, err := client.Scan(t.Context(), &dynamodb.ScanInput{TableName: &orders})
	if suite.Check(t, err); saved.Count != 3 {
		t.Errorf("%d orders were saved, want 3", saved.Count)
	}
}
