module github.com/outfuse/outfuse/breakers/redis

go 1.26.0

require (
	github.com/outfuse/outfuse/core v0.1.0
	github.com/redis/go-redis/v9 v9.24.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/outfuse/outfuse/core => ../../core
