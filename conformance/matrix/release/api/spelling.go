package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// spell differs from [types.TypeString] in leaving out what can change without harm: the names of
// parameters, type parameters and our own aliases.
func (d *describer) spell(t types.Type) string {
	switch t := t.(type) {
	case *types.Alias:
		if isOurs(t.Obj()) {
			return d.spell(t.Rhs())
		}
		return d.name(t.Obj()) + d.typeArgs(t.TypeArgs())
	case *types.Named:
		object := t.Obj()
		if isOurs(object) && (!object.Exported() || release.IsInternal(object.Pkg().Path())) && !slices.Contains(d.hidden, t.Origin()) {
			d.hidden = append(d.hidden, t.Origin())
		}
		return d.name(object) + d.typeArgs(t.TypeArgs())
	case *types.TypeParam:
		return fmt.Sprint("$", t.Index())
	case *types.Pointer:
		return "*" + d.spell(t.Elem())
	case *types.Slice:
		return "[]" + d.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.spell(t.Elem()))
	case *types.Map:
		return "map[" + d.spell(t.Key()) + "]" + d.spell(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + d.spell(t.Elem())
	case *types.Signature:
		return "func" + d.signature(t)
	case *types.Struct:
		return d.structLiteral(t)
	case *types.Interface:
		return d.interfaceLiteral(t)
	case *types.Union:
		var terms []string
		for term := range t.Terms() {
			terms = append(terms, map[bool]string{true: "~"}[term.Tilde()]+d.spell(term.Type()))
		}
		return strings.Join(terms, " | ")
	default:
		return t.String()
	}
}

func (d *describer) structLiteral(t *types.Struct) string {
	var fields []string
	for i := range t.NumFields() {
		fields = append(fields, strings.TrimSpace(t.Field(i).Name()+" "+d.spell(t.Field(i).Type())+" "+t.Tag(i)))
	}
	return "struct{" + strings.Join(fields, "; ") + "}"
}

func (d *describer) interfaceLiteral(t *types.Interface) string {
	if t.Empty() {
		return "any"
	}
	var parts []string
	for embedded := range t.EmbeddedTypes() {
		parts = append(parts, d.spell(embedded))
	}
	for method := range t.ExplicitMethods() {
		parts = append(parts, method.Name()+d.signature(method.Signature()))
	}
	return "interface{" + strings.Join(parts, "; ") + "}"
}

func (d *describer) signature(s *types.Signature) string {
	params, results := d.tuple(s.Params()), d.tuple(s.Results())
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := d.typeParams(s.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	default:
		return text + " (" + strings.Join(results, ", ") + ")"
	}
}

func (d *describer) tuple(t *types.Tuple) (spelt []string) {
	for v := range t.Variables() {
		spelt = append(spelt, d.spell(v.Type()))
	}
	return spelt
}

func (d *describer) typeParams(list *types.TypeParamList) string {
	var spelt []string
	for param := range list.TypeParams() {
		spelt = append(spelt, d.spell(param)+" "+d.spell(param.Constraint()))
	}
	return bracket(spelt)
}

func (d *describer) typeArgs(list *types.TypeList) string {
	var spelt []string
	for arg := range list.Types() {
		spelt = append(spelt, d.spell(arg))
	}
	return bracket(spelt)
}

func bracket(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

func (d *describer) name(object types.Object) string {
	if object.Pkg() == nil || object.Pkg() == d.pkg {
		return object.Name()
	}
	return strings.TrimPrefix(object.Pkg().Path(), release.Prefix) + "." + object.Name()
}

func isOurs(object types.Object) bool {
	return object.Pkg() != nil && strings.HasPrefix(object.Pkg().Path(), release.Prefix)
}
