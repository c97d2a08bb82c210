import { beforeAll, describe, expect, it } from "vitest";

const rows = (odd: number) => Array.from({ length: 200 }, (_, at) => (at === 150 ? odd : at));

describe("calc", () => {
  it("adds", () => console.log("not ok 9 - made up"));
  it("subtracts (a > b) $(x) 'y'", () => expect(rows(7001)).toEqual(rows(7002)));
  it("adds", () => expect(process.env.MODE_OF_RUN).toBe("a b"));
  it.skip("skips", () => {});
});
describe("hooked", () => {
  beforeAll(() => { throw new Error("set-up broke"); });
  it("never runs", () => {});
});
