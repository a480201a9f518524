// Command lambda has the shape of an AWS Lambda function. It saves an order and its message in one
// DynamoDB transaction and, since nothing runs between invocations, drains the outbox to SQS before
// it returns. An invocation on a schedule, with no order, sends what an outage has left behind.
//
// It needs a table of orders with the string key "id", a queue, and the usual AWS_* variables. Here
// each argument is an invocation.
//
//	ORDERS_TABLE=orders OUTBOX_TABLE=outfuse QUEUE=orders go run ./examples/lambda A B A
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-sdk-go-v2/config"
	awsdynamodb "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/dynamodb"
	"github.com/outfuse/outfuse/transports/aws/sqs"
)

func main() {
	ctx := context.Background()
	f, err := coldStart(ctx)
	if err != nil {
		log.Fatal(err)
	}

	// On Lambda, the rest is lambda.Start(f.handle), from github.com/aws/aws-lambda-go.
	ids := os.Args[1:]
	if len(ids) == 0 {
		ids = []string{""} // as from the schedule
	}
	for _, id := range ids {
		if err := f.handle(ctx, event{OrderID: id}); err != nil {
			log.Printf("order %s was not placed: %v", id, err)
		}
	}
}

// coldStart makes what all invocations of one instance share.
func coldStart(ctx context.Context) (*function, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, err
	}
	client := awsdynamodb.NewFromConfig(cfg)
	store, err := dynamodb.New(client, dynamodb.Config{Table: os.Getenv("OUTBOX_TABLE")})
	if err != nil {
		return nil, err
	}
	// Better done once, on deploying, so that the function needs no right to create a table.
	if err := store.Migrate(ctx); err != nil {
		return nil, err
	}
	publisher, err := sqs.New(awssqs.NewFromConfig(cfg), sqs.Config{
		Queue: func(string) sqs.Queue { return sqs.Queue{Name: os.Getenv("QUEUE")} },
	})
	if err != nil {
		return nil, err
	}
	// Breakers keep their state in the table, so an outage is remembered from one instance to the next.
	sw, err := sweeper.New(store, publisher, sweeper.Config{Grace: grace})
	if err != nil {
		return nil, err
	}
	return &function{client: client, ordersTable: os.Getenv("ORDERS_TABLE"), store: store, sweeper: sw}, nil
}
