// node play.mjs MODULE POLICY COLUMN...: prints what the policy would do before each of those moves.

import { readFileSync } from "node:fs";
import { openGame } from "../../../agents/examples/browser/game.mjs";

const [module, policy, ...columns] = process.argv.slice(2);
const game = await openGame(readFileSync(module), readFileSync(policy));
for (const column of columns) {
  const choice = game.choose();
  console.log(choice.column, Buffer.from(new Float64Array(choice.ratings).buffer).toString("hex"));
  if (game.play(Number(column)) !== "going") game.restart();
}
