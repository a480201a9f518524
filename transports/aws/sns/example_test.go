package sns_test

import (
	"context"
	"os"
	"os/signal"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/transports/aws/sns"
)

func ExampleNew() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store := memory.NewStore(memory.Config{}) // in production, one from stores/

	var cfg aws.Config // from config.LoadDefaultConfig
	publisher, err := sns.New(sdk.NewFromConfig(cfg), sns.Config{
		// Given an ARN, it needs no right to list topics.
		Topic: func(topic string) sns.Topic { return sns.Topic{ARN: "arn:aws:sns:eu-west-1:123456789012:" + topic} },
	})
	if err != nil {
		panic(err)
	}

	sw, err := sweeper.New(store, publisher, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Run(ctx); err != nil {
		panic(err)
	}
}
