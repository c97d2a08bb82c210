describe("calc", () => {
  test("adds", () => {});
  test("subtracts", () => expect(150).toBe(50));
  test("adds", () => {});
  test.skip("skips", () => {});
  test.todo("is to do");
});
