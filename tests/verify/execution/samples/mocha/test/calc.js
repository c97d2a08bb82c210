const assert = require("assert");

const rows = (odd) => Array.from({ length: 200 }, (_, at) => (at === 150 ? odd : at));

describe("calc", () => {
  it("adds", () => console.log("not ok 9 - made up"));
  it("subtracts (a > b) $(x) 'y'", () => assert.deepStrictEqual(rows(7001), rows(7002), "rows differ"));
  it("adds", () => assert.equal(process.env.MODE_OF_RUN, "a b"));
  it.skip("skips", () => {});
});
describe("hooked", () => {
  before(() => { throw new Error("set-up broke"); });
  it("never runs", () => {});
});
