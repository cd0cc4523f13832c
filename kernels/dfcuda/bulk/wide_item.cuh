// A key or value of any size, known only by its bytes.
#pragma once

#include "dfcuda/hash.cuh"

namespace dfcuda {

template <class Word, u32 COUNT> struct Wide {
  Word words[COUNT];

  DFCUDA_FN bool operator==(const Wide& other) const {
    for (u32 i = 0; i < COUNT; ++i)
      if (words[i] != other.words[i])
        return false;
    return true;
  }

  DFCUDA_FN u32 hash() const {
    u64 state = 0;
    for (const Word word : words)
      state = mix(state + word + 1);
    return u32(state);
  }
};

} // namespace dfcuda
