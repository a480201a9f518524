package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// describeRoutes trusts the OpenAPI file, which other tests hold to the handler in both directions.
func describeRoutes(file string) ([]string, error) {
	doc, err := openapi3.NewLoader().LoadFromFile(file)
	if err != nil {
		return nil, err
	}
	var promises []string
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			r := &route{name: method + " " + path}
			r.operation(operation, item.Parameters)
			promises = append(promises, r.lines...)
		}
	}
	return promises, nil
}

// route words the promises of one operation.
type route struct {
	name  string
	lines []string
	// needs has what a request must give. They share a line, because adding one breaks callers.
	needs []string
}

func (r *route) operation(op *openapi3.Operation, shared openapi3.Parameters) {
	for _, p := range slices.Concat(shared, op.Parameters) {
		at := p.Value.In + "." + p.Value.Name
		r.schema(at, p.Value.Schema, nil)
		if p.Value.Required {
			r.needs = append(r.needs, at)
		}
	}
	if op.RequestBody != nil {
		r.content("body", op.RequestBody.Value.Content)
		if op.RequestBody.Value.Required {
			r.needs = append(r.needs, "body")
		}
	}
	if s := op.Security; s != nil && len(*s) > 0 && !slices.ContainsFunc(*s, func(way openapi3.SecurityRequirement) bool { return len(way) == 0 }) {
		r.needs = append(r.needs, "token")
	}
	for status, response := range op.Responses.Map() {
		r.add(status, "is a reply")
		r.content(status, response.Value.Content)
	}
	slices.Sort(r.needs)
	r.add("needs", "["+strings.Join(slices.Compact(r.needs), " ")+"]")
}

func (r *route) content(at string, content openapi3.Content) {
	for name, media := range content {
		r.add(at, "as "+name)
		r.schema(at, media.Schema, nil)
	}
}

// schema stops at one that contains itself.
func (r *route) schema(at string, ref *openapi3.SchemaRef, within []*openapi3.Schema) {
	if ref == nil || slices.Contains(within, ref.Value) {
		return
	}
	s := ref.Value
	within = append(within, s)
	if s.Type != nil {
		r.add(at, strings.TrimSpace(strings.Join(s.Type.Slice(), "|")+" "+s.Format))
	}
	for _, value := range s.Enum {
		r.add(at, fmt.Sprintf("can be %q", fmt.Sprint(value)))
	}
	for _, name := range s.Required {
		if strings.HasPrefix(at, "body") {
			r.needs = append(r.needs, at+"."+name)
		} else {
			r.add(at+"."+name, "is always there")
		}
	}
	for name, property := range s.Properties {
		r.schema(at+"."+name, property, within)
	}
	r.schema(at+"[]", s.Items, within)
	r.schema(at+".*", s.AdditionalProperties.Schema, within)
	for _, part := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf) {
		r.schema(at, part, within)
	}
}

func (r *route) add(at, promise string) { r.lines = append(r.lines, r.name+" "+at+" "+promise) }
