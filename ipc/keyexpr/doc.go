// Package keyexpr validates and compares key expressions, the names that
// samples are published under and subscribed to. The grammar is zenoh's.
//
// # Grammar
//
// An expression is at most [MaxLen] bytes of UTF-8: nonempty chunks separated
// by "/", such as "robot/arm/pose". It never holds "#" or "?", and holds "*"
// and "$" only in these wildcards:
//
//	a/*/c     one chunk                      a/b/c
//	a/**/c    any number of chunks           a/c, a/b/c, a/x/y/c
//	a/b$*/c   any text within one chunk      a/b/c, a/bxy/c
//
// A chunk that starts with "@" is verbatim: only an identical chunk matches
// it, and a "$*" inside it is ordinary text. So "**" does not match
// "robot/@admin/reset", and "**/@admin/**" does.
//
// An expression without wildcards is concrete, and is called a key.
//
// # Canonical form
//
// An expression is canonical when none of these rewrites applies:
//
//	a$*$*b    a$*b
//	a/$*/b    a/*/b
//	**/**     **
//	**/*      */**
//
// [Validate] and [ValidateKey] accept only the canonical form. [Canonize],
// [Intersects], [Includes] and [Compile] accept any spelling.
//
// # Cost
//
// Comparisons take time bounded by the product of the two lengths, and on
// canonical expressions allocate nothing. To test many keys against one
// expression, use a [Matcher]. Everything is safe for concurrent use.
package keyexpr
