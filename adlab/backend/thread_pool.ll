; The threads that help with a large loop. They never touch Python. The layout matches `_ThreadPool` in thread_pool.py.
;
; A piece is claimed by setting its bit in `claimed`, which is all ones between loops. The caller claims pieces too,
; and waits only for those that have been started, so a worker that is asleep, slow or missing holds nothing up.

; workers wanted, workers started, in use, cancelled, kernel, its captures, pieces, pieces unfinished, claimed,
; then for each worker the lock that it sleeps on, and whether it does.
%Helper = type { ptr, i64 }
%Crew = type { i64, i64, i64, i64, ptr, ptr, i64, i64, i64, [63 x %Helper] }

@adlab_thread_pool = global %Crew zeroinitializer, align 64

declare i32 @adlab_poll(ptr)
declare void @adlab_enter_python(ptr)
declare void @adlab_leave_python(ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare i32 @sched_yield()
declare i64 @llvm.cttz.i64(i64, i1)

; Runs pieces until none is left. Each thread starts at its own part of the loop, which its cache may still hold.
define internal void @work(ptr %ctx, i64 %seat) {
entry:
  %cancelled.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 3
  %kernel.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 4
  %captures.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 5
  %pieces.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 6
  %unfinished.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 7
  %claimed.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 8
  br label %look
look:
  %claimed = load atomic i64, ptr %claimed.at seq_cst, align 8
  %free = xor i64 %claimed, -1
  %none = icmp eq i64 %free, 0
  br i1 %none, label %done, label %choose
choose:
  %pieces = load atomic i64, ptr %pieces.at monotonic, align 8
  %workers = load i64, ptr @adlab_thread_pool
  %seats = add i64 %workers, 1
  %scaled = mul i64 %pieces, %seat
  %home = udiv i64 %scaled, %seats
  %onwards = shl i64 -1, %home
  %ahead = and i64 %free, %onwards
  %wraps = icmp eq i64 %ahead, 0
  %candidates = select i1 %wraps, i64 %free, i64 %ahead
  %piece = call i64 @llvm.cttz.i64(i64 %candidates, i1 true)
  %bit = shl i64 1, %piece
  %before = atomicrmw or ptr %claimed.at, i64 %bit seq_cst
  %taken = and i64 %before, %bit
  %is_ours = icmp eq i64 %taken, 0
  br i1 %is_ours, label %check, label %look
check:
  %cancelled = load atomic i64, ptr %cancelled.at seq_cst, align 8
  %goes_on = icmp eq i64 %cancelled, 0
  br i1 %goes_on, label %run, label %finish
run:
  %kernel = load ptr, ptr %kernel.at
  %captures = load ptr, ptr %captures.at
  %status = call i32 %kernel(ptr %ctx, ptr %captures, i64 %piece)
  %failed = icmp eq i32 %status, 0
  br i1 %failed, label %cancel, label %finish
cancel:
  store atomic i64 1, ptr %cancelled.at seq_cst, align 8
  br label %finish
finish:
  %left = atomicrmw sub ptr %unfinished.at, i64 1 seq_cst
  br label %look
done:
  ret void
}

; A worker's life. Loops come in quick succession, so it watches for the next one a while before it sleeps.
define internal void @help(ptr %number) {
entry:
  %ctx = alloca { i64, i64, ptr }
  store { i64, i64, ptr } zeroinitializer, ptr %ctx
  %k = ptrtoint ptr %number to i64
  %seat = add i64 %k, 1
  %claimed.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 8
  %lock.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 9, i64 %k, i32 0
  %asleep.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 9, i64 %k, i32 1
  br label %busy
busy:
  call void @work(ptr %ctx, i64 %seat)
  br label %watch
watch:
  %looks = phi i64 [ 0, %busy ], [ %more, %spin ], [ %more, %idle ]
  %claimed = load atomic i64, ptr %claimed.at seq_cst, align 8
  %none = icmp eq i64 %claimed, -1
  br i1 %none, label %spin, label %busy
spin:
  %more = add i64 %looks, 1
  %is_early = icmp ult i64 %more, 50000
  br i1 %is_early, label %watch, label %idle
idle:
  ; BLAS has threads of its own, which may want this core now.
  %yielded = call i32 @sched_yield()
  %patient = icmp ult i64 %more, 52000
  br i1 %patient, label %watch, label %sleep
sleep:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %lock = load ptr, ptr %lock.at
  %woken = call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %busy
}

; Wakes, or starts, a worker for each piece but one. One that the system refuses is done without.
define internal void @muster(ptr %ctx, i64 %pieces) {
entry:
  %wanted = load i64, ptr @adlab_thread_pool
  %started.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 1
  br label %test
test:
  %k = phi i64 [ 0, %entry ], [ %next, %wake ], [ %next, %release ], [ %next, %launch ]
  %next = add i64 %k, 1
  %is_wanted = icmp slt i64 %k, %wanted
  %has_piece = icmp slt i64 %next, %pieces
  %more = and i1 %is_wanted, %has_piece
  br i1 %more, label %one, label %done
one:
  %lock.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 9, i64 %k, i32 0
  %asleep.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 9, i64 %k, i32 1
  %started = load i64, ptr %started.at
  %exists = icmp slt i64 %k, %started
  br i1 %exists, label %wake, label %start
wake:
  %asleep = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %is_awake = icmp eq i64 %asleep, 0
  br i1 %is_awake, label %test, label %release
release:
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %test
start:
  %new = call ptr @PyThread_allocate_lock()
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %done, label %launch
launch:
  %held = call i32 @PyThread_acquire_lock(ptr %new, i32 1)
  store ptr %new, ptr %lock.at
  store i64 %next, ptr %started.at
  %number = inttoptr i64 %k to ptr
  call void @adlab_enter_python(ptr %ctx)
  %thread = call i64 @PyThread_start_new_thread(ptr @help, ptr %number)
  call void @adlab_leave_python(ptr %ctx)
  br label %test
done:
  ret void
}

; Calls `kernel(ctx, captures, k)` for each k below `pieces`, of which there are 1 to 64. Returns 0 on Ctrl-C.
; If another thread has the pool, this one works alone.
define i32 @adlab_share(ptr %ctx, ptr %kernel, ptr %captures, i64 %pieces) {
entry:
  %in_use.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 2
  %cancelled.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 3
  %kernel.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 4
  %captures.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 5
  %pieces.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 6
  %unfinished.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 7
  %claimed.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 8
  %is_single = icmp eq i64 %pieces, 1
  br i1 %is_single, label %alone, label %ask
ask:
  %in_use = atomicrmw xchg ptr %in_use.at, i64 1 seq_cst
  %is_ours = icmp eq i64 %in_use, 0
  br i1 %is_ours, label %post, label %alone
alone:
  %k = phi i64 [ 0, %entry ], [ 0, %ask ], [ %next, %alone ]
  %status = call i32 %kernel(ptr %ctx, ptr %captures, i64 %k)
  %next = add i64 %k, 1
  %ok = icmp ne i32 %status, 0
  %remain = icmp slt i64 %next, %pieces
  %goes_on = and i1 %ok, %remain
  br i1 %goes_on, label %alone, label %done_alone
done_alone:
  ret i32 %status
post:
  store ptr %kernel, ptr %kernel.at
  store ptr %captures, ptr %captures.at
  store atomic i64 0, ptr %cancelled.at monotonic, align 8
  store atomic i64 %pieces, ptr %pieces.at monotonic, align 8
  store atomic i64 %pieces, ptr %unfinished.at monotonic, align 8
  %last = sub i64 %pieces, 1
  %beyond = shl i64 -2, %last
  store atomic i64 %beyond, ptr %claimed.at seq_cst, align 8
  call void @muster(ptr %ctx, i64 %pieces)
  call void @work(ptr %ctx, i64 0)
  br label %wait
wait:
  %looks = phi i64 [ 1, %post ], [ %more, %spin ], [ %more, %idle ], [ %more, %poll ], [ %more, %cancel ]
  %unfinished = load atomic i64, ptr %unfinished.at seq_cst, align 8
  %cancelled = load atomic i64, ptr %cancelled.at seq_cst, align 8
  %is_finished = icmp eq i64 %unfinished, 0
  br i1 %is_finished, label %done, label %spin
spin:
  ; A piece is usually done in microseconds, and a core once given up may be gone for milliseconds.
  %more = add i64 %looks, 1
  %is_early = icmp ult i64 %looks, 200000
  br i1 %is_early, label %wait, label %idle
idle:
  %yielded = call i32 @sched_yield()
  %phase = and i64 %looks, 1023
  %excuse = or i64 %phase, %cancelled
  %is_due = icmp eq i64 %excuse, 0
  br i1 %is_due, label %poll, label %wait
poll:
  %quiet = call i32 @adlab_poll(ptr %ctx)
  %interrupted = icmp eq i32 %quiet, 0
  br i1 %interrupted, label %cancel, label %wait
cancel:
  store atomic i64 1, ptr %cancelled.at seq_cst, align 8
  br label %wait
done:
  store atomic i64 0, ptr %in_use.at seq_cst, align 8
  %succeeded = icmp eq i64 %cancelled, 0
  %result = zext i1 %succeeded to i32
  ret i32 %result
}

; What a kernel calls in place of `adlab_poll`. A worker's context has only fuel, and no thread state.
define i32 @adlab_poll_shared(ptr %ctx) {
entry:
  %state.at = getelementptr { i64, i64, ptr }, ptr %ctx, i32 0, i32 2
  %state = load ptr, ptr %state.at
  %is_worker = icmp eq ptr %state, null
  br i1 %is_worker, label %worker, label %caller
caller:
  %status = call i32 @adlab_poll(ptr %ctx)
  ret i32 %status
worker:
  store i64 16777216, ptr %ctx
  %cancelled.at = getelementptr %Crew, ptr @adlab_thread_pool, i32 0, i32 3
  %cancelled = load atomic i64, ptr %cancelled.at seq_cst, align 8
  %goes_on = icmp eq i64 %cancelled, 0
  %result = zext i1 %goes_on to i32
  ret i32 %result
}
