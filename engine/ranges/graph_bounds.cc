#include "engine/ranges/graph_bounds.h"
