// The tile language, tilewright::lang. docs/language.md is its reference.
#pragma once

#include "tilewright/lang/control.hpp"
#include "tilewright/lang/functions.hpp"
#include "tilewright/lang/memory.hpp"
#include "tilewright/lang/tile.hpp"
