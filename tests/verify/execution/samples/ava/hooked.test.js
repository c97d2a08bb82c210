const test = require("ava");

test.before(() => { throw new Error("set-up broke"); });
test("hooked > never runs", (t) => t.pass());
