module github.com/outfuse/outfuse/transports/nats

go 1.26.0

require (
	github.com/nats-io/nats.go v1.56.0
	github.com/outfuse/outfuse/core v0.1.0
)

require (
	github.com/google/uuid v1.6.0 // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/nats-io/nkeys v0.4.17 // indirect
	github.com/nats-io/nuid v1.0.1 // indirect
	golang.org/x/crypto v0.59.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/outfuse/outfuse/core => ../../core
