// Package stored proves that today's code opens what earlier releases have stored.
//
// testdata has a fixture of each store in each released version of its format: a dump that brings its own
// schema, and beside it the values that the store drew as it was filled. Never edit or replace one.
// When a new version is released, raise the store's number in site_test.go and add the fixture,
// with pg_dump, mysqldump or mariadb-dump on PATH:
//
//	go test ./conformance/matrix/stored -run TestFreeze/postgres -freeze v2
package stored
