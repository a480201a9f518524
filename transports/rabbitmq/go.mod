module github.com/outfuse/outfuse/transports/rabbitmq

go 1.26.0

require (
	github.com/outfuse/outfuse/core v0.1.0
	github.com/rabbitmq/amqp091-go v1.17.0
)

require (
	github.com/google/uuid v1.6.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
)

replace github.com/outfuse/outfuse/core => ../../core
