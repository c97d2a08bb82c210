const test = require("tape");

const rows = (odd) => Array.from({ length: 200 }, (_, at) => (at === 150 ? odd : at));

test("calc", (t) => {
  t.test("adds", (t) => { t.equal(process.env.MODE_OF_RUN, "a b"); t.end(); });
  t.test("skips", { skip: true }, () => {});
  t.test("subtracts (a > b) $(x) 'y'", (t) => { t.deepEqual(rows(7001), rows(7002)); t.end(); });
  t.end();
});
