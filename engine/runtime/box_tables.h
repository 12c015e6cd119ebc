// The tables through which a kernel finds the elements of one box.
#ifndef ENGINE_RUNTIME_BOX_TABLES_H_
#define ENGINE_RUNTIME_BOX_TABLES_H_

#include "engine/kernels/copy.h"
#include "engine/kernels/multiply.h"
#include "engine/runtime/blocking.h"

namespace einloom {

// `axes` are those of `blocking`, with the blocks of this box.
BoxTables TablesOf(const Blocking& blocking, const Axes& axes, const PerSide<BoxLayout>& layouts,
                   Isa isa);

// Points one side of the tables, which has panels, at those. Returns them, for the copy that fills
// them.
Panels MoveToPanels(BoxTables& tables, const Blocking& blocking, Side side, const BoxLayout& layout,
                    Isa isa);

// Sets BoxTables::even_strips, for the broadcast form. `lanes` counts real numbers.
void FindEvenSteps(BoxTables& tables, int64_t lanes);

// Whether each vector of C is whole, and a whole number of vectors from the start.
bool StoresWholeVectors(const BoxTables& tables, int64_t lanes);

}  // namespace einloom

#endif  // ENGINE_RUNTIME_BOX_TABLES_H_
