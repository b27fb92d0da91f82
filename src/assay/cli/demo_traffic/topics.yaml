# What the shop's customers ask, each with its right answer.
- topic: shipping
  language: en
  weight: 24
  article: {id: KB-104, title: Delivery times and tracking}
  exchanges:
    - - Where is my order {order}? It was due on {day}.
      - Order {order} is with the carrier. If it is more than 3 working days late, we replace or refund it.
    - - Hi! How long does standard shipping take to {city}?
      - Standard delivery to {city} takes 3 to 5 working days.
    - - The tracking for {order} hasn't moved since {day}. Is that normal?
      - Yes, tracking can stand still for up to 48 hours while a parcel is between depots.
    - - Can I still change the delivery address for {order}?
      - Until it leaves our warehouse, you can change it under Orders. After that, the carrier's link redirects it.
    - - My parcel is late again and I leave on {day}. This is really frustrating.
      - That should not have happened. We can send a replacement by express today, or refund you.
  follow_ups:
    - ["Can I upgrade to express?", "Yes, until the order ships. Express costs $9 and takes 1 to 2 working days."]
    - ["And if it still isn't here next week?", "Then tell us, and choose between a replacement and a full refund."]
    - ["Great, thanks! Will I get a message?", "You get an e-mail when it ships, and another on the day of delivery."]
- topic: returns
  language: en
  weight: 20
  article: {id: KB-211, title: Returns and exchanges}
  exchanges:
    - - The {product} is too small. Can I swap it for the next size?
      - Of course. Open Orders, choose the {product} and select Exchange.
    - - How do I return the {product} from order {order}?
      - Open order {order}, select Return and print the label. You have 60 days.
    - - I love the {product} but ordered two by mistake. Can I send one back?
      - Yes, you can return part of an order. Select just one of the two under Orders.
    - - I used the {product} once. Can I still return it?
      - You can return anything within 60 days, also after trying it outdoors.
  follow_ups:
    - ["Do I have to pay for the return label?", "No, the label is free."]
    - ["Perfect, thank you. Does it need the original box?", "Any sturdy box will do."]
    - ["How long does all that take?", "We act as soon as the carrier scans your parcel, usually the same day."]
- topic: billing
  language: en
  weight: 16
  article: {id: KB-305, title: Charges and refunds}
  exchanges:
    - - I was charged twice for {order}. This is unacceptable.
      - One of the two is a hold, which your bank releases within 5 working days. We take payment only once.
    - - When will my refund for {order} arrive?
      - Refunds show up 5 to 7 working days after we approve them.
    - - Why is there a pending charge of ${amount} on my card?
      - The ${amount} is a hold for your order. It becomes a charge when the order ships.
    - - My discount code failed at checkout and I paid full price. Very annoying.
      - Enter the code under Orders within 14 days, and we refund the difference.
  follow_ups:
    - ["It has been over a week already, and I'm not happy.", "Your bank can trace it with the reference on your invoice."]
    - ["Can you refund to a different card?", "Refunds can go only to the original payment method."]
    - ["OK, that helps. Can I get an invoice?", "Every invoice is under Orders, as a PDF."]
- topic: product
  language: en
  weight: 16
  article: {id: KB-418, title: Care and warranty}
  exchanges:
    - - How should I wash the {product}?
      - Wash the {product} at 30 °C without softener, and let it air dry.
    - - The zip on my {product} broke after two months. Awful quality.
      - Zips are under our two-year warranty, so we repair or replace the {product} for free.
    - - Is the {product} good for a wet week near {city}?
      - Yes, the {product} is rated for steady rain.
    - - Your {product} is fantastic! How do I keep it waterproof?
      - A reproofing spray once a season keeps water beading off.
  follow_ups:
    - ["What does the warranty cover?", "Zips, seams and coatings, for two years from purchase."]
    - ["Brilliant, thanks. Can it go in the dryer?", "Only on low heat, and for 20 minutes at most."]
- topic: account
  language: en
  weight: 8
  article: {id: KB-520, title: Signing in and your account}
  exchanges:
    - ["I can't sign in, and the reset e-mail never comes.", "Reset links come within 5 minutes, so check your spam folder too."]
    - ["How do I change the e-mail address on my account?", "Open Account, then Preferences. We confirm it at both addresses."]
    - ["Please stop sending me the newsletter.", "Switch it off under Account, then Preferences. It stops at once."]
  follow_ups:
    - ["That worked, thanks a lot! Is it the same in the app?", "Yes, the app and the site share one account."]
- topic: shipping
  language: zh
  weight: 5
  article: {id: KB-104, title: 配送时间与物流查询}
  exchanges:
    - ["你好，我的订单 {order} 到哪里了？已经等了五天了。", "订单 {order} 正在运输途中，中转期间物流信息最长可能 48 小时不更新。"]
    - ["请问寄到上海一般需要几天？", "标准配送需要 3 至 5 个工作日。"]
    - ["订单 {order} 还能修改收货地址吗？", "发货前，您可以在“我的订单”中修改收货地址。"]
  follow_ups:
    - ["可以改成加急配送吗？", "发货前可以修改，加急配送 1 至 2 个工作日送达。"]
    - ["好的，谢谢！送达前会通知我吗？", "会的，派送当天我们会发邮件通知您。"]
- topic: returns
  language: zh
  weight: 3
  article: {id: KB-211, title: 退货与换货}
  exchanges:
    - ["冲锋衣尺码偏小，可以换大一号吗？", "可以。请在“我的订单”中选择商品并点击“换货”。"]
    - ["订单 {order} 想退货，应该怎么操作？", "打开订单 {order}，点击“退货”并打印面单即可，60 天内均可办理。"]
  follow_ups:
    - ["运费需要我自己承担吗？", "不需要，退换货运费由我们承担。"]
- topic: returns
  language: ja
  weight: 4
  article: {id: KB-211, title: 返品と交換}
  exchanges:
    - ["ジャケットのサイズが合いませんでした。交換できますか？", "「注文履歴」から商品を選び、「交換」を押してください。"]
    - ["注文 {order} を返品したいのですが、手順を教えてください。", "注文 {order} を開いて「返品」を押し、伝票を印刷してください。期限は60日です。"]
  follow_ups:
    - ["返送料はかかりますか？", "返送料は無料です。"]
    - ["ありがとうございます。元の箱は必要ですか？", "箱はお手持ちの丈夫なもので構いません。"]
- topic: billing
  language: ja
  weight: 4
  article: {id: KB-305, title: お支払いと返金}
  exchanges:
    - ["注文 {order} で二重に請求されているようです。", "片方は仮押さえで、5営業日以内にカード会社が解除します。"]
    - ["返金はいつ頃になりますか？", "返金は承認から5〜7営業日で反映されます。"]
  follow_ups:
    - ["領収書は発行できますか？", "領収書は「注文履歴」からPDFで発行できます。"]
