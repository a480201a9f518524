module github.com/outfuse/outfuse/stores/mysql

go 1.26.0

require (
	github.com/go-sql-driver/mysql v1.11.0
	github.com/outfuse/outfuse/core v0.1.0
)

require (
	filippo.io/edwards25519 v1.2.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	golang.org/x/sync v0.25.0 // indirect
)

replace github.com/outfuse/outfuse/core => ../../core
