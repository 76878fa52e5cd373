package known

// list has the tests in which Pushka is known to break a promise. Fixing the product removes an entry.
var list = []failure{}
