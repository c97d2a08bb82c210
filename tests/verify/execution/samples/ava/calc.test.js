const test = require("ava");

const rows = (odd) => Array.from({ length: 200 }, (_, at) => (at === 150 ? odd : at));

test("calc > adds", (t) => t.is(process.env.MODE_OF_RUN, "a b"));
test.skip("calc > skips", () => {});
test("calc > subtracts (a > b) $(x) 'y'", (t) => t.deepEqual(rows(7001), rows(7002)));
