// Everything that a generated pipeline calls.
#pragma once

#include "dfcuda/sql/cast.cuh"
#include "dfcuda/sql/cursor.cuh"
#include "dfcuda/sql/date.cuh"
#include "dfcuda/sql/decimal.cuh"
#include "dfcuda/sql/groups.cuh"
#include "dfcuda/sql/join.cuh"
#include "dfcuda/sql/like.cuh"
#include "dfcuda/sql/moments.cuh"
#include "dfcuda/sql/reductions.cuh"
#include "dfcuda/sql/row_counter.cuh"
#include "dfcuda/sql/slots.cuh"
#include "dfcuda/sql/sorted.cuh"
#include "dfcuda/sql/sorted_list.cuh"
#include "dfcuda/sql/text.cuh"
#include "dfcuda/sql/top_k.cuh"
