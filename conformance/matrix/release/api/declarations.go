package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// describer words the promises of one package.
type describer struct {
	pkg   *types.Package
	lines []string
	// hidden has the types that users can reach and not name. Their members are promised too.
	hidden []*types.Named
}

func describePackage(pkg *types.Package) []string {
	d := &describer{pkg: pkg}
	d.add("package %s", pkg.Name())
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			d.declaration(object)
		}
	}
	for i := 0; i < len(d.hidden); i++ { //nolint:intrange // the list grows, since one can reveal another
		d.namedType(d.hidden[i])
	}
	return d.lines
}

func (d *describer) add(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *describer) declaration(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		d.add("const %s %s = %s", object.Name(), d.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.add("var %s %s", object.Name(), d.spell(object.Type()))
	case *types.Func:
		d.add("func %s%s", object.Name(), d.signature(object.Signature()))
	case *types.TypeName:
		switch t := object.Type().(type) {
		case *types.Named:
			d.namedType(t)
		case *types.Alias:
			d.add("type %s%s = %s", object.Name(), d.typeParams(t.TypeParams()), d.spell(t.Rhs()))
		}
	}
}

func (d *describer) namedType(t *types.Named) {
	name := d.name(t.Obj())
	declared := "type " + name + d.typeParams(t.TypeParams())
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		d.add("%s struct", declared)
		d.fields(name, t)
		if types.Comparable(t) && isKey(name) {
			d.add("type %s is comparable", name)
		}
	case *types.Interface:
		// The methods share a line, because adding one breaks those who implement the interface.
		d.add("%s %s", declared, d.methodNames(underlying))
	default:
		d.add("%s %s", declared, d.spell(underlying))
	}
	d.methods(name, t)
}

// isKey picks the structs that may be compared. Any other can gain a field of any type.
func isKey(name string) bool { return slices.Contains([]string{"Ref", "Handle", "Slot", "Name"}, name) }

func (d *describer) methodNames(t *types.Interface) string {
	if !t.IsMethodSet() {
		return d.spell(t)
	}
	var names []string
	for method := range t.Methods() {
		if !method.Exported() {
			return "interface, sealed"
		}
		names = append(names, method.Name())
	}
	return "interface{" + strings.Join(names, ", ") + "}"
}

// fields lists what a selector finds in t, through the structs of ours that it embeds too.
func (d *describer) fields(name string, t *types.Named) {
	seen := make(map[*types.Named]bool)
	var visit func(*types.Named)
	visit = func(part *types.Named) {
		s, ok := part.Underlying().(*types.Struct)
		if !ok || seen[part] || !isOurs(part.Obj()) {
			return
		}
		seen[part] = true
		for i := range s.NumFields() {
			field := s.Field(i)
			if found, _, _ := types.LookupFieldOrMethod(t, true, nil, field.Name()); field.Exported() && found == field {
				d.field(name, field, s.Tag(i), part != t)
			}
			if inner, ok := namedIn(field.Type()); ok && field.Embedded() {
				visit(inner)
			}
		}
	}
	visit(t)
}

func (d *describer) field(owner string, field *types.Var, tag string, promoted bool) {
	line := fmt.Sprintf("type %s field %s %s", owner, field.Name(), d.spell(field.Type()))
	if field.Embedded() {
		line += ", embedded"
	}
	if promoted { // a literal can't set it
		line += ", promoted"
	}
	d.add("%s", line)
	if tag != "" {
		d.add("type %s field %s `%s`", owner, field.Name(), tag)
	}
}

func (d *describer) methods(name string, t *types.Named) {
	ofValue := types.NewMethodSet(t)
	all := ofValue
	if !types.IsInterface(t) {
		all = types.NewMethodSet(types.NewPointer(t))
	}
	for selection := range all.Methods() {
		method := selection.Obj().(*types.Func)
		if !method.Exported() || isBorrowed(t, selection.Index()) {
			continue
		}
		line := fmt.Sprintf("type %s method %s%s", name, method.Name(), d.signature(method.Signature()))
		if ofValue.Lookup(nil, method.Name()) == nil {
			line += ", on a pointer"
		}
		d.add("%s", line)
	}
}

// isBorrowed tells whether a method comes from an exported field of another project's type. The
// field's line covers it, and the snapshot then stays the same when that type grows.
func isBorrowed(t types.Type, index []int) bool {
	for _, i := range index[:len(index)-1] {
		field := t.Underlying().(*types.Struct).Field(i)
		inner, ok := namedIn(field.Type())
		if !ok {
			return false
		}
		if field.Exported() && !isOurs(inner.Obj()) {
			return true
		}
		t = inner
	}
	return false
}

func namedIn(embedded types.Type) (*types.Named, bool) {
	if pointer, ok := types.Unalias(embedded).(*types.Pointer); ok {
		embedded = pointer.Elem()
	}
	named, ok := types.Unalias(embedded).(*types.Named)
	return named, ok
}
