module github.com/outfuse/outfuse/transports/kafka

go 1.26.0

require (
	github.com/outfuse/outfuse/core v0.1.0
	github.com/twmb/franz-go v1.22.4
	github.com/twmb/franz-go/pkg/kmsg v1.15.2
)

require (
	github.com/google/uuid v1.6.0 // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/pierrec/lz4/v4 v4.1.34 // indirect
	golang.org/x/sync v0.25.0 // indirect
)

replace github.com/outfuse/outfuse/core => ../../core
