module github.com/outfuse/outfuse/stores/postgres

go 1.26.0

require (
	github.com/jackc/pgx/v5 v5.13.0
	github.com/outfuse/outfuse/core v0.1.0
)

require (
	github.com/google/uuid v1.6.0 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.3 // indirect
	github.com/stretchr/testify v1.12.1 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)

replace github.com/outfuse/outfuse/core => ../../core
