// Lists of numbers that are indexed by a loop or by elements. Such a list moves into a local array,
// and each of its cells then holds a Num that only says where the item is kept. An item leaves the
// array again when it is assigned to by a known index, so it keeps its own type as in Python.
#ifndef ENGINE_OPS_BODY_LISTS_H_
#define ENGINE_OPS_BODY_LISTS_H_

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// What an item is now. The outcome doesn't change with the list.
Object ReadItem(Stage& stage, const Cell* cell);

// `position` isn't known, and has been checked.
Num ItemAnywhere(Stage& stage, List& list, const Num& position);
void SetItemAnywhere(Stage& stage, List& list, const Num& position, const Num& item);

// Its items are all numbers, and are converted to `type`.
void MoveToArray(Stage& stage, List& list, NumType type);

// For an instruction that reads or writes a number which may be kept in an array.
void NoteUse(Stage& stage, const Num& number, bool writes);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_LISTS_H_
