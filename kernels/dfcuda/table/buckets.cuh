// The table's memory and its one probe sequence, shared by both policies.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/hash.cuh"
#include "dfcuda/table/args.cuh"

namespace dfcuda {

// A key and a value, changed together by one compare-and-swap.
template <class K, class V> struct alignas(sizeof(K) + sizeof(V) > 8 ? 16 : 8) Slot {
  static_assert((sizeof(K) == 4 || sizeof(K) == 8) && (sizeof(V) == 4 || sizeof(V) == 8),
                "keys and values take 4 or 8 bytes");
  using Half = Unsigned<(sizeof(K) + sizeof(V) > 8 ? 8 : 4)>;
  static constexpr Half MARKER = ~Half(0);

  Half key_bits;
  Half value_bits;

  static DFCUDA_FN Slot of(K key, V value) { return {to_bits(key), to_bits(value)}; }
  static DFCUDA_FN Slot vacant() { return {MARKER, MARKER}; }

  DFCUDA_FN bool empty() const { return key_bits == MARKER; }
  DFCUDA_FN K key() const { return from_bits<K>(key_bits); }
  DFCUDA_FN V value() const { return from_bits<V>(value_bits); }
  DFCUDA_FN V* value_address() { return reinterpret_cast<V*>(&value_bits); }
};

// A slot's address, or null, with what it held when it was read.
template <class Slot> struct Found {
  Slot* at;
  Slot seen;
};

enum class Outcome { Merged, Filled, HandedBack };

template <class Slot> struct [[nodiscard]] Insertion {
  Outcome outcome;
  // After HandedBack: the pair that is not in the table. It may be another key's.
  Slot homeless;
};

template <class K, class V> struct Buckets {
  using Slot = dfcuda::Slot<K, V>;
  using Half = typename Slot::Half;
  static constexpr int SLOTS = BUCKET_BYTES / sizeof(Slot);

  struct alignas(16) Bucket {
    Slot slots[SLOTS];
  };

  TableMemory memory;

  // Multiply-high maps a hash onto any number of buckets without dividing.
  DFCUDA_FN u32 home(Half key_bits) const {
    return u32(u64(u32(mix(key_bits))) * u32(memory.buckets) >> 32);
  }
  DFCUDA_FN u32 next(u32 bucket) const { return bucket + 1 == memory.buckets ? 0 : bucket + 1; }

  // How many buckets past its home a resident lies; -1 for an empty slot.
  DFCUDA_FN i64 distance(Slot resident, u32 bucket) const {
    if (resident.empty())
      return -1;
    const i64 ahead = i64(bucket) - home(resident.key_bits);
    return ahead < 0 ? ahead + i64(memory.buckets) : ahead;
  }

  DFCUDA_FN Slot* at(u64 bucket, int lane) const {
    return static_cast<Slot*>(memory.slots) + bucket * SLOTS + lane;
  }
  DFCUDA_FN Slot* spare() const { return at(memory.buckets, 0); }

  // Each slot is read whole, but the bucket is no snapshot.
  DFCUDA_FN Bucket read_fresh(u32 bucket) const {
    struct Words {
      u128 word[BUCKET_BYTES / 16];
    } words;
    DFCUDA_UNROLL
    for (u64 i = 0; i < BUCKET_BYTES / 16; ++i)
      words.word[i] = load_word(reinterpret_cast<const u128*>(at(bucket, 0)) + i);
    return bit_cast<Bucket>(words);
  }

  // Walks from the key's home until it is found or `ends(resident, bucket, distance)` holds for
  // some resident. Sees the keys inserted by earlier launches.
  template <class Ends> DFCUDA_FN Found<Slot> search(Half key_bits, Ends ends) const {
    u32 bucket = home(key_bits);
    for (u32 distance = 0; distance < memory.buckets; ++distance, bucket = next(bucket)) {
      const Bucket seen = *reinterpret_cast<const Bucket*>(at(bucket, 0));
      bool ended = false;
      DFCUDA_UNROLL
      for (int lane = 0; lane < SLOTS; ++lane) {
        if (seen.slots[lane].key_bits == key_bits)
          return {at(bucket, lane), seen.slots[lane]};
        ended |= ends(seen.slots[lane], bucket, distance);
      }
      if (ended)
        break;
    }
    return {};
  }
};

} // namespace dfcuda
