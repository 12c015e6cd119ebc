// The tables through which a kernel finds the elements of one block.
#ifndef ENGINE_STEPS_BLOCK_TABLES_H_
#define ENGINE_STEPS_BLOCK_TABLES_H_

#include "engine/kernels/copy.h"
#include "engine/kernels/multiply.h"
#include "engine/steps/blocking.h"

namespace einloom {

// `axes` are those of `blocking`, with the blocks of this block.
BlockTables TablesOf(const Blocking& blocking, const Axes& axes,
                     const PerSide<BlockLayout>& layouts, Isa isa);

// Points one side of the tables, which has panels, at those. Returns them, for the copy that fills
// them.
Panels MoveToPanels(BlockTables& tables, const Blocking& blocking, Side side,
                    const BlockLayout& layout, Isa isa);

// Sets BlockTables::even_strips, for the broadcast form. `lanes` counts real numbers.
void FindEvenSteps(BlockTables& tables, int64_t lanes);

// Sets BlockTables::straight_slots, likewise for the lanewise form.
void FindStraightSlots(BlockTables& tables, KernelForm form, int64_t lanes);

// Clears the last of the `terms` in each word that a packed A or B has at one element of the depth.
void ClearLastTerms(const BlockTables& tables, Side side, const Offsets& depth, int terms,
                    int64_t lanes, std::byte* packed);

// Whether each vector of C is whole, and a whole number of vectors from the start.
bool StoresWholeVectors(const BlockTables& tables, int64_t lanes);

}  // namespace einloom

#endif  // ENGINE_STEPS_BLOCK_TABLES_H_
