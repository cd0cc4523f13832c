// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/types.cuh"

namespace dfcuda {

// A record of a table of letter case: a character's UTF-8, then a length and that many bytes. In
// the table of classes, one of the last two or else 0 is in the length's place, and holds until the
// next record.
constexpr u64 CASE_RECORD_BYTES = 12;
constexpr u64 CASE_VALUE_AT = 4;
constexpr u8 CASE_CASED = 1;
constexpr u8 CASE_IGNORABLE = 2;

// An automaton's table has a class for each byte, and then a row for each state from the start on:
// the next state for each class, and for the string's end. A state has two bytes, the low one
// first.
constexpr u16 STATE_REJECTED = 0;
constexpr u16 STATE_ACCEPTED = 1;
constexpr u16 STATE_START = 2;

// Replacing takes two automata. The backward one's table is as above, but its states count from 0,
// the string's end. The forward one has a row for each of those, and in it for each of its own
// states the next, and then a bit for each start and end of a group that lies here. It begins in
// STATE_START at the string's start, and elsewhere in the state after that.
constexpr u8 MAX_GROUPS = 8;
// In a replacement, this plus a group's number stands for the group. UTF-8 has no such bytes.
constexpr u8 GROUP_REFERENCE = 248;

} // namespace dfcuda
