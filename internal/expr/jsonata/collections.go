package jsonata

import (
	"cmp"
	"math"
	"slices"

	"github.com/maprun/maprun/internal/expr/primitive"
)

func init() {
	define("boolean", "x-", func(e *evaluator, args []value) value { return e.truthy(args[0]) })
	define("not", "x-", func(e *evaluator, args []value) value { return !e.truthy(args[0]) })
	define("exists", "x", func(_ *evaluator, args []value) value { return args[0] != nil }).total = true
	define("type", "x", func(_ *evaluator, args []value) value { return typeOf(args[0]) })
	define("error", "s?", func(_ *evaluator, args []value) value {
		throw("D3137: %.4096s", cmp.Or(str(args[0]), "$error() function evaluated"))
		return nil
	}).total = true
	define("assert", "bs?", func(_ *evaluator, args []value) value {
		if args[0] != true {
			throw("D3141: %.4096s", cmp.Or(str(args[1]), "$assert() statement failed"))
		}
		return nil
	}).total = true

	define("count", "a", func(e *evaluator, args []value) value { return num(len(e.items(args[0]))) }).total = true
	define("append", "xx", appendValues).total = true
	define("reverse", "a", func(e *evaluator, args []value) value {
		a := e.copyOf(args[0])
		slices.Reverse(a.values)
		return a
	})
	define("shuffle", "a", func(e *evaluator, args []value) value {
		a := e.copyOf(args[0])
		primitive.Seeded(e.data.Env.Random()).Shuffle(len(a.values), func(i, j int) {
			a.values[i], a.values[j] = a.values[j], a.values[i]
		})
		return a
	}).fresh = true
	define("sort", "af?", sortValues)
	define("distinct", "x", distinct)
	define("zip", "a+", zip).total = true
	define("partition", "an", partition)

	define("map", "af", func(e *evaluator, args []value) value {
		results := sequence()
		for i, item := range e.items(args[0]) {
			e.push(results, e.callback(args[1], item, num(i), args[0]))
		}
		return results
	})
	define("filter", "af", func(e *evaluator, args []value) value { return e.where(args[0], args[1]) })
	define("single", "af?", func(e *evaluator, args []value) value {
		found := e.where(args[0], args[1]).values
		if len(found) != 1 {
			throw("D3138: The $single() function expected exactly 1 matching result. Instead it matched %d", len(found))
		}
		return found[0]
	})
	define("reduce", "afj?", reduce)

	define("keys", "x-", keys)
	define("lookup", "x-s", func(e *evaluator, args []value) value {
		if args[1] == nil {
			return nil
		}
		return e.lookup(args[0], str(args[1]))
	})
	define("spread", "x-", func(e *evaluator, args []value) value { return e.spread(args[0]) })
	define("merge", "a<o>", func(e *evaluator, args []value) value {
		merged := &object{}
		for _, item := range e.items(args[0]) {
			o := e.open(item.(*object))
			for i, name := range o.names {
				e.set(merged, name, o.values[i])
			}
		}
		return merged
	})
	define("each", "o-f", func(e *evaluator, args []value) value {
		o, results := e.open(args[0].(*object)), sequence()
		for i, name := range o.names {
			e.push(results, e.callback(args[1], o.values[i], name, o))
		}
		return results
	})
	define("sift", "o-f", sift)
	define("clone", "(oa)-", func(_ *evaluator, args []value) value { return args[0] })
}

func (e *evaluator) copyOf(v value) *array {
	a := &array{}
	e.push(a, e.items(v)...)
	return a
}

func appendValues(e *evaluator, args []value) value {
	switch {
	case args[0] == nil:
		return args[1]
	case args[1] == nil:
		return args[0]
	}
	a, b := e.items(args[0]), e.items(args[1])
	e.reserve(slotSize / 2 * (len(a) + len(b)))
	return &array{values: slices.Concat(a, b)}
}

func sortValues(e *evaluator, args []value) value {
	a := e.copyOf(args[0])
	slices.SortStableFunc(a.values, func(x, y value) int {
		e.spend(1)
		if args[1] == nil {
			order, ok := e.compare(x, y)
			if !ok {
				throw("D3070: $sort needs all numbers or all strings, or else a function that compares two items")
			}
			return order
		}
		// The function says whether its first argument belongs after its second,
		// and a stable sort asks only whether x belongs before y.
		if e.truthy(e.callback(args[1], y, x)) {
			return -1
		}
		return 0
	})
	return a
}

func distinct(e *evaluator, args []value) value {
	all, ok := args[0].(*array)
	if !ok {
		return args[0]
	}
	kept, seen := &array{sequence: all.sequence}, map[string]bool{}
	w := encoder{evaluator: e, display: true, sorted: true}
	for _, item := range e.items(all) {
		w.out = w.out[:0]
		if w.write(item, 0); !seen[string(w.out)] {
			seen[string(w.out)] = true
			e.push(kept, item)
		}
	}
	return kept
}

func zip(e *evaluator, args []value) value {
	rows := &array{}
	for i := 0; ; i++ {
		row := &array{}
		for _, arg := range args {
			items := e.items(arg)
			if i == len(items) {
				return rows
			}
			e.push(row, items[i])
		}
		e.push(rows, row)
	}
}

func partition(e *evaluator, args []value) value {
	size := math.Floor(float(args[1], 0))
	if size < 1 {
		throw("D3137: The size given to $partition must be at least 1")
	}
	chunks := &array{}
	for chunk := range slices.Chunk(e.items(args[0]), int(min(size, math.MaxInt32))) {
		e.reserve(2 * slotSize)
		e.push(chunks, &array{values: chunk})
	}
	return chunks
}

// where returns the items that pass a test, or all of them if it is undefined.
func (e *evaluator) where(items, test value) *array {
	kept := sequence()
	for i, item := range e.items(items) {
		if test == nil || e.truthy(e.callback(test, item, num(i), items)) {
			e.push(kept, item)
		}
	}
	return kept
}

func reduce(e *evaluator, args []value) value {
	if args[1].(*function).arity < 2 {
		throw("D3050: The second argument of reduce function must be a function with at least two arguments")
	}
	total := args[2]
	for i, item := range e.items(args[0]) {
		if i == 0 && total == nil {
			total = item
		} else {
			total = e.callback(args[1], total, item, num(i), args[0])
		}
	}
	return total
}

func keys(e *evaluator, args []value) value {
	all := sequence()
	e.flatten(all, args[0])
	var seen object
	for _, item := range all.values {
		if o, ok := item.(*object); ok {
			for _, name := range e.open(o).names {
				e.set(&seen, name, name)
			}
		}
	}
	return &array{sequence: true, values: seen.values}
}

func (e *evaluator) spread(v value) value {
	e.enter()
	defer e.leave()
	parts := sequence()
	switch v := v.(type) {
	case *array:
		for _, item := range e.items(v) {
			parts.sequence = false
			e.push(parts, e.items(e.spread(item))...)
		}
	case *object:
		for i, name := range e.open(v).names {
			part := &object{}
			e.set(part, name, v.values[i])
			e.push(parts, part)
		}
	default:
		return v
	}
	return parts
}

func sift(e *evaluator, args []value) value {
	o, kept := e.open(args[0].(*object)), &object{}
	for i, name := range o.names {
		if e.truthy(e.callback(args[1], o.values[i], name, o)) {
			e.set(kept, name, o.values[i])
		}
	}
	if len(kept.names) == 0 {
		return nil
	}
	return kept
}
